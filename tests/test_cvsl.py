"""CVSL and CAL."""

import json
import math
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from lightning.pytorch import Trainer

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.body import Body
from reid_zoo.data.rendering import passers_by
from reid_zoo.data.sampler import IdentitySampler
from reid_zoo.data.samples import Sample
from reid_zoo.models.cvsl.losses import look_alike_loss, viewpoint_loss
from reid_zoo.models.cvsl.module import CVSLModule
from reid_zoo.models.cvsl.network import Parts
from reid_zoo.models.cvsl.shape import ShapeBranch
from reid_zoo.models.cvsl.shape_weight import fit_shape_weight
from reid_zoo.training.adversary import ClothesAdversary, adversarial_loss

SMALL = ["--model.backbone=test_resnet.r160_in1k", "--model.pretrained=false", "--model.input_size=[64, 32]"]
SMALL += ["--trainer.max_epochs=1", "--trainer.accelerator=cpu", "--data.people_per_batch=4"]
RENDERED = ["--config=cvsl-synthetic", *SMALL, "--data.people=16", "--data.outfits=2", "--data.cameras=3"]


def at_angles(*degrees):
    angles = torch.tensor(degrees).deg2rad()
    return 3 * torch.stack([angles.cos(), angles.sin()], dim=1)


def softplus(x):
    return math.log1p(math.exp(x))


def test_viewpoint_loss_equals_a_worked_case():
    # Only crop 0 has both kinds of pair: itself from the side (cosine 0.5), and strangers from the front (1 and 0).
    people, views = torch.tensor([0, 0, 1, 2, 3]), torch.tensor([0, 1, 0, 0, 2])
    features = at_angles(0.0, 60, 0, 90, 0).requires_grad_()
    expected = -math.log(math.exp(8) / (math.exp(8) + math.exp(16) + 1))
    assert viewpoint_loss(features, people, views).item() == pytest.approx(expected, rel=1e-5)
    without_pairs = viewpoint_loss(features, people, torch.zeros(5))
    assert without_pairs == 0
    assert torch.autograd.grad(without_pairs, features)[0].isfinite().all()


def test_look_alike_loss_equals_a_worked_case():
    # Crops 0 and 1 both look like 3, and not like 2, which is nearer to them. 2 looks like 1, and 3 like 0.
    people, colours = torch.tensor([0, 0, 1, 2]), torch.tensor([[0.0], [1], [5], [0.4]])
    gaps = (0 - 0.5, math.cos(math.radians(30)) - 0.5, 0.5 - 1, 0 - 1)
    expected = sum(softplus(16 * gap) for gap in gaps) / 4
    assert look_alike_loss(at_angles(0.0, 60, 0, 90), people, colours).item() == pytest.approx(expected, rel=1e-5)


def test_cal_equals_a_worked_case_and_trains_each_side_alone():
    logits, own = torch.tensor([[2.0, 1, 0, -1]]), torch.tensor([[True, True, False, False]])
    others = 1 + math.exp(-1)
    expected = sum(-q * math.log(math.exp(z) / (math.exp(z) + others)) for q, z in ((0.95, 2), (0.05, 1)))
    assert adversarial_loss(logits, torch.tensor([0]), own).item() == pytest.approx(expected, rel=1e-5)
    adversary, features = ClothesAdversary(4, torch.tensor([0, 0, 1])), torch.randn(3, 4, requires_grad=True)
    reached = [
        [
            gradient is not None
            for gradient in torch.autograd.grad(loss, (adversary.weight, features), None, True, allow_unused=True)
        ]
        for loss in adversary(features, torch.arange(3))
    ]
    assert reached == [[True, False], [False, True]]


def test_each_loss_reaches_the_branches_that_it_is_meant_for():
    reached = {}

    class Probed(CVSLModule):
        def losses(self, pixels, batch):
            losses = super().losses(pixels, batch)
            firsts = next(self.backbone.parameters()), self.model.shape.lift
            for name, loss in losses.items():
                gradients = torch.autograd.grad(loss, firsts, retain_graph=True, allow_unused=True)
                reached[name] = tuple(g is not None and bool(g.any()) for g in gradients)
            return losses

    module = Probed("test_resnet.r160_in1k", (64, 32), pretrained=False, cal_weight=1, cal_start=0)
    pose = {name: tensor.clone() for name, tensor in module.model.pose.state_dict().items()}
    trainer = Trainer(accelerator="cpu", max_steps=1, logger=False, enable_checkpointing=False)
    trainer.fit(module, Synthetic(people=16, frames=2, val_fraction=0))
    assert reached == {
        **dict.fromkeys(("identity", "triplet", "cal"), (True, True)),
        **dict.fromkeys(("appearance_identity", "appearance_viewpoint", "look_alike"), (True, False)),
        **dict.fromkeys(("shape_identity", "shape_viewpoint"), (False, True)),
        "outfit": (False, False),
    }
    torch.testing.assert_close(module.model.pose.state_dict(), pose, atol=0, rtol=0)


def test_untrusted_joints_have_no_effect():
    branch, confidence = ShapeBranch().eval(), torch.rand(8, 17)
    confidence[0] = 0
    body = Body(torch.randn(8, 17, 2), confidence, torch.zeros(8), torch.zeros(8, 1, 1))
    noise = 5 * torch.randn(8, 17, 2)
    doubtful = confidence[..., None] <= 0.1
    assert torch.equal(branch(body._replace(joints=body.joints + noise * doubtful)), branch(body))
    assert not torch.allclose(branch(body._replace(joints=body.joints + noise * ~doubtful)), branch(body))
    assert branch(body).isfinite().all()


@pytest.mark.parametrize("seed", range(3))
def test_groups_show_two_sides_wherever_they_can(seed):
    samples = [Sample(f"{person}/{n}", str(person)) for person, n in product(range(6), range(20))]
    viewpoints = [int(n == 7 and person > 0) for person, n in product(range(6), range(20))]
    for batch in IdentitySampler(samples, 3, 4, viewpoints=viewpoints, seed=seed):
        for group in torch.tensor(batch).view(3, 4).tolist():
            (person,) = {samples[row].person for row in group}
            assert len({viewpoints[row] for row in group}) == (1 if person == "0" else 2)


def test_the_shape_counts_more_where_clothes_mislead_and_less_where_joints_are_doubtful(monkeypatch):
    model = CVSLModule("test_resnet.r160_in1k", (64, 32), pretrained=False).model
    people, outfits, cameras = torch.tensor(list(product(range(16), range(2), range(2)))).T
    samples = [
        Sample(str(n), *map(str, row)) for n, row in enumerate(torch.stack([people, cameras, outfits], 1).tolist())
    ]
    sure = Body.unknown(64)._replace(confidence=torch.ones(64, 17))
    monkeypatch.setattr(model.pose, "bodies", lambda paths: sure)

    def telling(labels, noise):
        return F.normalize(torch.randn(32, 64)[labels] + noise * torch.randn(64, 64))

    def weight(appearance, shape, trust=1.0):
        monkeypatch.setattr(model, "inspect", lambda paths: Parts(None, appearance, shape, None))
        fit_shape_weight(model, samples)
        fused, weights = model.fusion({"appearance": appearance, "shape": shape}, torch.full((64, 1), trust))
        torch.testing.assert_close(fused.norm(dim=1), torch.ones(64))
        return weights.mean()

    kept, changed, shape = telling(people, 1.3), telling(2 * people + outfits, 1.3), telling(people, 1.3)
    assert weight(kept, telling(0 * people, 100)) < 0.15 < weight(kept, shape) < 0.7 < weight(changed, shape)
    assert weight(kept, shape, trust=0) == 0 < weight(kept, shape, trust=0.5) < weight(kept, shape) / 2


def test_the_shape_is_not_trusted_without_the_legs():
    model, confidence = CVSLModule("test_resnet.r160_in1k", (64, 32), pretrained=False).model, torch.ones(3, 17)
    confidence[1, [0, 9, 10, 16]] = 0  # the face, the hands and one foot are hidden
    confidence[2, 15:] = 0
    assert model.trust(Body.unknown(3)._replace(confidence=confidence))[:, 0].tolist() == [1, 1, 0]


def test_a_run_that_trusted_the_mean_joint_goes_on_as_it_was():
    module = CVSLModule("test_resnet.r160_in1k", (64, 32), pretrained=False)
    module.model.whole_body = False
    options = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False}
    (trainer := Trainer(max_steps=1, **options)).fit(module, data := Synthetic(people=16, frames=2, val_fraction=0))
    trainer.save_checkpoint("run.ckpt")
    assert not CVSLModule("test_resnet.r160_in1k", (64, 32), start_from="run.ckpt").model.whole_body
    resumed = CVSLModule("test_resnet.r160_in1k", (64, 32), pretrained=False)
    Trainer(max_steps=2, **options).fit(resumed, data, ckpt_path="run.ckpt")
    assert not resumed.model.whole_body


def test_limb_widths_follow_the_mask():
    branch, thin = ShapeBranch(widths=True).eval(), torch.zeros(1, 64, 32)
    thin[..., 14:18] = 1
    body = Body(0.1 * torch.randn(1, 17, 2), torch.ones(1, 17), torch.zeros(1), thin)
    assert not torch.allclose(branch(body), branch(body._replace(mask=F.max_pool2d(thin, 5, 1, 2))), atol=1e-3)


@pytest.mark.parametrize(
    ("fusion", "width"), [*product(("adaptive", "concatenation", "appearance", "shape"), ["null"]), ("adaptive", 32)]
)
def test_every_fusion_trains_in_mixed_precision_and_can_be_inspected(cli, fusion, width):
    options = [f"--model.fusion={fusion}", f"--model.width={width}"]
    options += ["--model.repaint=0.5", "--model.whitening=0.3", "--trainer.max_steps=2"]
    cli("fit", *RENDERED, *options, "--trainer.precision=bf16-mixed")
    model, crops = reid_zoo.load("runs/cvsl-synthetic/version_0/model"), passers_by(3)
    parts = model.inspect(crops)
    torch.testing.assert_close(parts.fused, model.embed(crops))
    torch.testing.assert_close(parts.appearance, model.appearance.embed(crops))
    share = {"appearance": (0, 0), "shape": (1, 1), "concatenation": (0.5, 0.5), "adaptive": (1e-6, 0.99)}[fusion]
    assert share[0] <= parts.shape_weight.mean() <= share[1]
    assert model.record.training["keypoints"] == "pose"


def test_a_teacher_lets_the_appearance_branch_learn_from_unlabelled_crops(cli, people_folder):
    unlabelled = ["--data.sets+=unlabelled", "--data.sets.root", people_folder()]
    options = ["--config=cvsl-synthetic", *SMALL[:-1], "--data=mixed", *unlabelled, "--model.repaint=1"]
    assert "needs some people with labels" in cli("fit", *options, "--model.teacher=pose", fails=True).err
    options += ["--data.sets+=synthetic", "--data.sets.people=16", "--data.sets.frames=2", "--trainer.max_steps=2"]
    assert "--model.teacher" in cli("fit", *options, fails=True).err
    options += ["--model.teacher=pose", "--model.teacher_emphasis=1", "--model.proxy_weight=1"]
    assert "leaves out" in cli("fit", *options, "--model.fusion=shape", fails=True).err
    cli("fit", *options)
    model = reid_zoo.load(next(Path("runs").glob("*/*/model")))
    assert (model.record.name, model.record.teachers) == ("cvsl-mixed", ["pose"])
    assert not torch.allclose(model.appearance.linear_map, torch.eye(model.appearance.dimensions))


def test_cvsl_trains_under_ddp(python, cli):
    options = [*RENDERED, "--model.cal_weight=1", "--trainer.precision=bf16-mixed", "--trainer.max_steps=2"]
    python("-m", "reid_zoo", "fit", *options, "--trainer.devices=2", OMP_NUM_THREADS="1")
    run = Path("runs/cvsl-synthetic")
    assert "test/mAP" in cli("test", *RENDERED, "--ckpt_path", run / "version_0/checkpoints/last.ckpt").err


def test_other_keypoints_and_an_appearance_model_to_start_from(cli, model, people_folder):
    root = people_folder()
    for image in root.glob("*/*.png"):
        file = Path("found", image.parent.name, f"{image.stem}.json")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps([{"keypoints": torch.rand(17, 2).mul(24).tolist(), "keypoint_scores": [1] * 17}]))
    options = ["--model.keypoints=found", "--model.start_from", model.save_pretrained("ide"), "--model.repaint=1"]
    options += ["--data=folder", "--data.root", root, "--model.optimization.lr=1e-9", "--trainer.precision=32-true"]
    cli("fit", "--config=cvsl-synthetic", *SMALL, *options)
    trained = reid_zoo.load("runs/cvsl-folder/version_0/model")
    assert trained.record.training["keypoints"] == "mmpose"
    assert "found" not in json.dumps(trained.record.training)
    torch.testing.assert_close(next(trained.appearance.parameters()), next(model.parameters()), atol=1e-3, rtol=0)


def test_the_missing_ltcc_weights_explain_the_whole_way():
    way = r"(?s)naiq.github.io.*agreement.*GPU.*fit --config cvsl-ltcc.*cvsl-dinov2-ltcc.*meanwhile: .*cvsl-mixed"
    with pytest.raises(FileNotFoundError, match=way):
        reid_zoo.load("cvsl-ltcc")


def test_make_trains_tests_and_adds_on_a_tree_like_the_benchmark(picture):
    for person, room, frame in product(range(8), "ABC", range(2)):
        folder = f"train/{person:03}/{room}_" if person < 4 else f"test/{room}/{person:03}/"
        picture(Path(f"my data/prcc/rgb/{folder}cropped_rgb00{frame}.jpg"), seed=person)
    project, venv = Path(__file__).parents[1], Path(sys.executable).parents[1]
    os.symlink(project / "scripts", "scripts")
    options = " ".join(option.replace(" ", "") for option in SMALL)
    command = ["make", "-f", project / "Makefile", "-o", "install", "cvsl-prcc", f"VENV={venv}", "DATA=my data"]
    done = subprocess.run([*command, f"OPTIONS={options}"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    record = reid_zoo.load("cvsl-prcc").record
    assert record.data_name == "prcc"
    assert [s["protocol"].startswith("clothes-changing") for s in record.scores].count(True) == 2


def test_cal_embeds_a_crop_as_its_mirror_image(picture):
    model, crop = reid_zoo.load("cal-ltcc", pretrained=False), picture()
    torch.testing.assert_close(model.embed(crop), model.embed(crop.transpose(0)), atol=1e-4, rtol=0)
