"""Several teachers, their cached targets, and the boxes that only the student sees."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from test_distillation import RUN, Spy, fit
from test_training import StopAt, weights

import reid_zoo
from reid_zoo import Augmentation, Teacher
from reid_zoo.data import framing
from reid_zoo.data.benchmarks import Mixed, Nobody, PeopleFolders, Synthetic, Unlabelled
from reid_zoo.data.draws import seeded, uniform
from reid_zoo.data.views import Views, view_counts
from reid_zoo.models.cvsl.module import CVSLModule
from reid_zoo.models.ide.module import IDEModule
from reid_zoo.training.distillation import Distillation

TINY = {"backbone": "test_resnet.r160_in1k", "input_size": (32, 16), "pretrained": False}
CHANGES = Augmentation(zoom=0.2, colour=0.3, blur=0.5, erase=0.3, occlude=0.5, recolour=0.7, splice=0.7)


def test_the_targets_cosines_are_the_weighted_mean_of_the_teachers(model):
    spy, images = reid_zoo.wrap(Spy(), (64, 32)), torch.randint(256, (5, 3, 64, 32), dtype=torch.uint8)
    distillation = Distillation([Teacher(model, 3, mirror=True), Teacher(spy)], 1, 1)
    distillation.build(8, images.device)
    targets = distillation.targets(images)
    both_ways, plain = F.normalize(model.embed(images) + model.embed(images.flip(3))), spy.embed(images)
    torch.testing.assert_close(targets @ targets.T, 0.75 * both_ways @ both_ways.T + 0.25 * plain @ plain.T)
    with pytest.raises(ValueError, match="above 0"):
        Teacher(model, 0)


def test_a_recipe_lists_its_teachers_and_its_checkpoint_keeps_their_paths_out(cli, tiny, model, tmp_path):
    teachers = [{"model": str(model.save_pretrained(tmp_path / "private")), "weight": 2}, {"model": "pose"}]
    cli("fit", *tiny, "--model.teacher", json.dumps(teachers), "--trainer.max_steps", 1)
    record = reid_zoo.load(RUN / "version_0/model").record
    assert record.teachers == ["ide", "pose"]
    assert record.training["recipe"]["model"]["teacher"] == [
        {"weight": 2, "mirror": False},
        {"model": "pose", "weight": 1, "mirror": False},
    ]


@pytest.mark.parametrize("method", ["ide", "cvsl"])
def test_cached_targets_are_those_of_the_views_that_the_student_gets(people_folder, picture, method):
    for number in range(9):
        picture(Path(f"{'crops' if number < 7 else 'blanks'}/{number}.png"), seed=50 + number)
    sets = [PeopleFolders(people_folder(), test_fraction=0), Unlabelled("crops", share=2)]
    teachers, checked = [Teacher(reid_zoo.wrap(Spy(), (16, 8)), 2), Teacher("pose", mirror=True)], []
    if method == "ide":
        base, options, sets = IDEModule, {"marks_nobody": True}, [*sets, Nobody("blanks")]
    else:
        base, options = CVSLModule, {"repaint": 0.8}

    class Checked(base):
        def losses(self, pixels, batch):
            live = self.distillation.targets(batch.images[batch.with_people])
            checked.append((batch.targets - live).abs().max())
            return super().losses(pixels, batch)

    module = Checked(**TINY, **options, teacher=teachers, teacher_views=3, augmentation=CHANGES)
    fit(module, Mixed(sets=sets, people_per_batch=6, images_per_person=2), 4)
    assert len(checked) == 4
    assert max(checked) < 2e-3


def test_targets_are_computed_once_and_serve_on_another_machine(people_folder, tmp_path):
    teacher = reid_zoo.wrap(Spy(), (32, 16))

    def embed_crops(root, **options):
        teacher.network.seen.clear()
        fit(IDEModule(**TINY, teacher=teacher, teacher_views=2, **options), Unlabelled(root), 3)
        return sum(map(len, teacher.network.seen))

    os.environ["REID_ZOO_CACHE"] = str(tmp_path / "here")
    assert embed_crops(root := people_folder()) == 24
    shutil.copytree("here/targets", "there/targets")
    os.environ["REID_ZOO_CACHE"] = str(tmp_path / "there")
    assert embed_crops(copy := shutil.copytree(root, "copy"), student_augmentation=CHANGES) == 0
    assert embed_crops(copy, augmentation=CHANGES) == 24
    shutil.copy("copy/person 0/0.png", "copy/person 1/0.png")
    assert embed_crops(copy) == 24


def test_sigterm_stops_a_run_that_is_still_asking_its_teacher(people_folder):
    teacher, handler = reid_zoo.wrap(Spy(), (32, 16)), signal.getsignal(signal.SIGTERM)
    teacher.network.seen.clear()
    teacher.network.register_forward_hook(lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        with pytest.raises(SystemExit):
            fit(IDEModule(**TINY, teacher=teacher, teacher_views=50), Unlabelled(people_folder()), 3)
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert len(teacher.network.seen) == 1


def test_a_run_on_fixed_views_resumes_exactly(cli, tiny):
    options = [*tiny, "--model.teacher", "pose", "--model.teacher_views", 2, "--model.student_augmentation.tilt", 0.5]
    cli("fit", *options, f"--trainer.callbacks+={StopAt.__module__}.StopAt", "--trainer.callbacks.step=7")
    cli("fit", *options, "--ckpt_path", RUN / "version_0/checkpoints/last.ckpt")
    cli("fit", *options)
    assert weights(0) != weights(1) == weights(2)


@pytest.mark.parametrize("seed", range(3))
def test_every_view_has_one_number_and_a_donor_of_its_own_set(seed):
    rng = np.random.default_rng(seed)
    sizes, shares = rng.integers(20, 60, 3).tolist(), rng.uniform(1, 3, 3).tolist()
    counts = view_counts(sizes, shares, 20)
    assert np.multiply(sizes, counts) / (20 * sum(sizes)) == pytest.approx(np.divide(shares, sum(shares)), abs=0.02)
    owner = torch.arange(3).repeat_interleave(torch.tensor(sizes))
    rows, draws = torch.cartesian_prod(torch.arange(len(owner)), torch.arange(max(counts))).T
    numbers, _, donors = Views(sizes, counts, rows.device).pick(rows, draws)
    assert numbers.unique().tolist() == list(range(np.dot(sizes, counts)))
    assert torch.equal(owner[donors], owner[rows])


def test_seeded_draws_are_uniform_and_independent():
    with seeded(256 * torch.arange(20_000), images := torch.empty(20_000, 0)):
        draws = torch.cat([uniform(images, 0, 1, channels=3) for _ in range(10)], dim=1).flatten(1)
    assert (draws.histc(10, 0, 1) / draws.numel() - 0.1).abs().max() < 0.003
    assert (torch.cat([draws[1:], draws[:-1]], dim=1).T.corrcoef() - torch.eye(60)).abs().max() < 0.04


@pytest.mark.parametrize("degrees", [90, 180])
def test_a_tilted_persons_box_is_the_turned_crop(picture, monkeypatch, degrees):
    monkeypatch.setattr(framing, "_degrees", lambda images: torch.full((len(images), 1, 1, 1), float(degrees)))
    monkeypatch.setattr(framing, "uniform", lambda images, low, high: torch.full((len(images), 1, 1, 1), float(high)))
    crop = picture(size=(40, 96))
    turned = crop.rotate(degrees, expand=True).resize(crop.size)
    images, wanted = (torch.tensor(np.array(image)).permute(2, 0, 1)[None].float() for image in (crop, turned))
    assert (framing.reframed(images, 1, 0, 0) - wanted).abs().mean() < 2


def test_upper_bodies_lose_the_legs_loose_boxes_nothing_and_other_crops_stay():
    images = torch.zeros(64, 3, 96, 40)
    images[:, 0, 4:12, 12:28] = images[:, 1, 70:92, 12:28] = 255  # a red head and green legs

    def area(changed, channel):
        return (changed[:, channel] - changed[:, 2] > 128).sum(dim=(1, 2))

    upper, loose, some = (framing.reframed(images, *chances) for chances in ((0, 1, 0), (0, 0, 1), (0.5, 0, 0)))
    assert (area(upper, 0) > 1.3 * area(images, 0)).all()
    assert not area(upper, 1).any()
    assert ((area(loose, 1) > 0) & (area(loose, 1) < area(images, 1))).all()
    assert 16 < (some == images).flatten(1).all(dim=1).sum() < 48


def test_joints_never_get_a_box_that_they_cannot_follow():
    with pytest.raises(ValueError, match="student_augmentation"):
        fit(CVSLModule(**TINY, augmentation=Augmentation(tilt=0.1)), Synthetic(people=16, frames=2), 1)
