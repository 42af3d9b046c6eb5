"""Several data sets in one run, and crops that show nobody."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import reid_zoo
from reid_zoo.data.augment import Augmentation
from reid_zoo.data.benchmarks import Mixed, PeopleFolders, Synthetic
from reid_zoo.data.sampler import MixedSampler, Part
from reid_zoo.data.samples import Sample, paths_in, people_in

RUN = Path("runs/ide-mixed/version_0")
RECIPE = """
data:
  class_path: Mixed
  init_args:
    people_per_batch: 8
    images_per_person: 2
    sets:
      - {class_path: Unlabelled, init_args: {root: loose, title: car park, licence: Ask Ada.}}
      - {class_path: Synthetic, init_args: {people: 16, frames: 2, val_fraction: 0.25}}
      - {class_path: PeopleFolders, init_args: {root: people}}
      - {class_path: Nobody, init_args: {root: blanks, share: 0.5}}
"""


@pytest.fixture
def recipe(tiny, model, people_folder, picture, tmp_path):
    people_folder(people=8)
    (tmp_path / "blanks").mkdir()
    for n in range(8):
        picture(tmp_path / f"loose/{n}.png", seed=100 + n)
        Image.new("RGB", (20, 50), (30 * n, 30 * n, 30 * n)).save(tmp_path / f"blanks/{n}.png")
    Path("mixed.yaml").write_text(RECIPE)
    model.save_pretrained("teacher")
    return [*tiny[:6], "--config", "mixed.yaml", *tiny[-6:], "--model.teacher=teacher", "--model.marks_nobody=true"]


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_each_kind_by_its_share_and_processes_divide_them(seed):
    rng = random.Random(seed)
    kinds = ["labelled", "labelled", "unlabelled", "unlabelled", "nobody"]
    shares = [8, 4, 15, 3, 2]
    sets = [[Sample("", str(n % 6)) for n in range(rng.randint(200, 900))] for _ in kinds]
    owner = [number for number, samples in enumerate(sets) for _ in samples]
    people = [sample.person for samples in sets for sample in samples]
    parts = list(map(Part, sets, kinds, shares, strict=True))
    sampler = MixedSampler(parts, 16, 2, seed=seed)
    batches = list(sampler)
    assert (sampler.unlabelled, sampler.nobody) == (18, 2)
    assert len(batches) == len(sampler) == -(-len(owner) // 32)
    for rows in batches:
        assert [kinds[owner[row]] for row in rows] == ["labelled"] * 12 + ["unlabelled"] * 18 + ["nobody"] * 2
        assert list(Counter((owner[row], people[row]) for row in rows[:12]).values()) == [2] * 6
    drawn = Counter(owner[row] for rows in batches for row in rows)
    assert [drawn[n] / len(batches) for n in range(5)] == pytest.approx(shares, abs=0.7)
    first, second = (list(MixedSampler(parts, 16, 2, seed=seed, rank=rank, world_size=2)) for rank in (0, 1))
    assert len(first) == len(second)
    assert [rows for pair in zip(first, second, strict=True) for rows in pair][: len(batches)] == batches


def test_labels_never_collide(people_folder):
    data = Mixed(sets=[PeopleFolders(people_folder(name=name), test_fraction=0) for name in "ab"])
    assert len(people_in(data.labelled)) == 8


def test_a_set_never_trains_on_anothers_held_back_people():
    sets = [Synthetic(people=16, frames=2, val_fraction=share, labels=bool(share)) for share in (0.25, 0)]
    with pytest.raises(ValueError, match="trains on validation or test people"):
        _ = Mixed(sets=sets).fitting


def test_one_run_takes_all_kinds_and_its_card_lists_them(cli, recipe, tmp_path):
    cli("fit", *recipe, "--trainer.max_epochs", 12, "--model.optimization.lr", 0.01)
    model, card = reid_zoo.load(RUN / "model"), (RUN / "model/README.md").read_text()
    assert [data["name"] for data in model.record.trained_on] == ["synthetic", "folder", "unlabelled", "nobody"]
    assert all(text in card for text in ("**car park**: 8 unlabelled crops", "Ask Ada.", "Figures rendered", "Private"))
    config = (RUN / "model/config.json").read_text()
    assert not any(path in config for path in (str(tmp_path), '"loose"', '"blanks"'))
    assert "val/mAP" in (RUN / "metrics.csv").read_text()

    people = model.embed(paths_in(Synthetic(people=16, frames=2).test_protocols()))
    blanks = model.embed([np.full((50, 20, 3), shade, np.uint8) for shade in (10, 100, 200)])
    assert model.shows_nobody(blanks).all()
    assert model.shows_nobody(people).float().mean() < 0.05
    torch.testing.assert_close(torch.cat([people, blanks]).norm(dim=1), torch.ones(len(people) + 3))

    for command in ("test", "fit"):
        cli(command, "--config", RUN / "config.yaml", "--ckpt_path", RUN / "checkpoints/last.ckpt")
    assert "test/folder/general/mAP" in (RUN.with_name("version_1") / "metrics.csv").read_text()
    assert "on synthetic, but it was on mixed" in cli("add", RUN, "--name", "ide-synthetic", fails=True).err
    cli("add", RUN)


def test_it_works_under_ddp(python, recipe):
    python("-m", "reid_zoo", "fit", *recipe, "--trainer.devices", 2)
    assert json.loads((RUN / "model/config.json").read_text())["name"] == "ide-mixed"


def test_sets_can_be_given_on_the_command_line(cli, tiny, people_folder):
    sets = ["--data", "mixed", "--data.sets+", "folder", "--data.sets.root", people_folder(), "--data.sets.share", 3]
    sets += ["--data.sets+=unlabelled", "--data.sets.root", people_folder(name="loose", images=5) / "person 0"]
    options = [*tiny[:6], *sets, "--trainer.max_steps", 1]
    assert "--model.teacher" in cli("fit", *options, fails=True).err
    sets[-1] = people_folder(people=9, name="other") / "person 8"
    cli("fit", *tiny[:6], *sets, "--trainer.max_steps", 1, "--model.teacher", "pose")
    trained_on = reid_zoo.load(next(Path("runs").glob("*/*/model"))).record.trained_on
    assert [data["name"] for data in trained_on] == ["market1501", "folder", "unlabelled"]  # the first is the teacher's


@pytest.mark.parametrize("change", ["gamma", "dark", "grey", "partial", "occlude", "recolour", "splice"])
def test_each_change_alters_crops_and_stays_in_range(change, picture):
    images = torch.from_numpy(np.stack([picture(seed=n) for n in range(16)])).permute(0, 3, 1, 2)
    augmentation = Augmentation(flip=0, shift=0, **{change: 1})
    changed = augmentation(augmentation.redressed(images))
    assert changed.shape == images.shape
    assert 0 <= changed.min() <= changed.max() <= 255.001
    assert ((changed - images).abs().amax(dim=(1, 2, 3)) > 1).float().mean() > 0.9
    if change in ("recolour", "splice"):  # the head stays
        torch.testing.assert_close(changed[:, :, :3], images[:, :, :3].float(), atol=0.01, rtol=0)
