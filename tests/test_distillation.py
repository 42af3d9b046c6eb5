"""Training a student on a teacher's embeddings."""

import csv
import json
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Trainer

import reid_zoo
from reid_zoo.data.augment import Augmentation
from reid_zoo.data.benchmarks import Synthetic, Unlabelled
from reid_zoo.data.samples import grouped
from reid_zoo.models.ide.module import IDEModule
from reid_zoo.models.ide.network import IDE
from reid_zoo.networks.backbone import Backbone
from reid_zoo.training.distillation import DistillationLoss
from reid_zoo.training.optimization import Optimization
from reid_zoo.training.pruning import prune_mlps
from reid_zoo.training.teachers import LoadedTeacher, Teacher
from reid_zoo.training.transfer import transfer_weights

RUN = Path("runs/ide-synthetic")


@pytest.mark.parametrize("pooling", ["avg", "max-avg"])
def test_a_student_approaches_its_teacher_and_inherits_its_history(cli, tiny, people_folder, pooling, tmp_path):
    cli("fit", *tiny[:6], "--data", "folder", "--data.root", people_folder(), "--trainer.max_steps", 3)
    teacher = tmp_path / "runs/ide-folder/version_0/model"
    options = ["--model.teacher", teacher, "--model.pooling", pooling, "--model.proxy_weight", 1]
    cli("fit", *tiny, *options, "--model.optimization.lr", 0.01, "--trainer.max_epochs", 6)
    with (RUN / "version_0/metrics.csv").open() as file:
        losses = [float(row["train/teacher"]) for row in csv.DictReader(file) if row["train/teacher"]]
    assert losses[-1] < losses[0] < 20

    config = (RUN / "version_0/model/config.json").read_text()
    assert [data["name"] for data in json.loads(config)["trained_on"]] == ["folder", "synthetic"]
    assert str(tmp_path) not in config
    for command in ("test", "fit"):
        cli(command, "--config", RUN / "version_0/config.yaml", "--ckpt_path", RUN / "version_0/checkpoints/last.ckpt")


@pytest.mark.parametrize(("chosen", "taken"), [(None, (0, -1)), ([1, 3], (1, 3))])
def test_a_shallow_student_begins_with_some_of_its_teachers_blocks(tmp_path, chosen, taken):
    whole = IDE("test_vit.r160_in1k", (32, 32))
    student = IDE("test_vit.r160_in1k", (32, 32), depth=2)
    assert transfer_weights(whole, student.backbone, chosen)
    with pytest.raises(ValueError, match="must be 2 numbers"):
        transfer_weights(whole, student.backbone, [0, 99])
    assert transfer_weights(whole, Backbone("test_vit.r160_in1k", (64, 32), "avg", 2)) is None
    blocks = reid_zoo.load(student.save_pretrained(tmp_path / "student")).backbone.network.blocks
    for block, number in zip(blocks, taken, strict=True):
        torch.testing.assert_close(block.state_dict(), whole.backbone.network.blocks[number].state_dict())


@pytest.mark.parametrize(
    ("backbone", "depth"), [("test_vit.r160_in1k", 0), ("test_vit.r160_in1k", 99), ("resnet18", 2)]
)
def test_impossible_depths_are_refused(backbone, depth):
    with pytest.raises(ValueError, match="blocks to keep"):
        IDE(backbone, (32, 32), depth=depth)


def test_pruning_loses_nothing_where_units_repeat_or_are_unused():
    backbone, pixels = Backbone("test_vit.r160_in1k", (32, 32), depth=2).eval(), torch.randn(64, 3, 32, 32)
    with torch.no_grad():
        for mlp in (block.mlp for block in backbone.network.blocks):
            torch.nn.init.normal_(mlp.fc2.weight)
            mlp.fc1.weight[20:100] = mlp.fc1.weight[100:120].repeat(4, 1)
            mlp.fc2.weight[:, :20] = mlp.fc2.weight[:, 120:] = 0
    before = backbone(pixels + 0.1)
    prune_mlps(backbone, 20, pixels)
    assert backbone.network.blocks[1].mlp.fc1.weight.shape == (20, 64)
    torch.testing.assert_close(backbone(pixels + 0.1), before, atol=0.03, rtol=0)


def test_a_narrower_student_starts_close_resumes_and_passes_its_width_on(cli, tiny):
    wide = IDE("test_vit.r160_in1k", (32, 32)).eval()
    options = [*tiny, "--model.backbone", "test_vit.r160_in1k", "--model.input_size", "[32,32]", "--model.whitening", 0]
    options += ["--model.last_stride", 2, "--model.optimization.lr", 1e-9, "--trainer.max_epochs", 1]
    assert (
        "Give a start_from" in cli("fit", *options, "--model.mlp_width=96", "--model.pretrained=true", fails=True).err
    )
    cli("fit", *options, "--model.start_from", wide.save_pretrained("wide"), "--model.mlp_width", 96)
    run = RUN / "version_1"
    cli("fit", "--config", run / "config.yaml", "--ckpt_path", run / "checkpoints/last.ckpt", "--trainer.max_epochs", 2)
    cli("fit", *options, "--model.start_from", RUN / "version_2/model")
    narrow, pixels = reid_zoo.load(RUN / "version_3/model").backbone, torch.randn(8, 3, 32, 32)
    assert narrow.mlp_width == 96
    assert torch.cosine_similarity(narrow(pixels), wide.backbone(pixels)).min() > 0.99


def test_the_training_cameras_means_are_projected_out():
    def largest_mean(wanted):
        torch.manual_seed(0)
        module = IDEModule("test_resnet.r160_in1k", (64, 32), pretrained=False, camera_projection=wanted)
        fit(module, data := Synthetic(people=32, frames=2, val_fraction=0), 1)
        cameras = grouped(data.fitting.train, lambda sample: sample.camera).values()
        return max(module.model.embed([sample.path for sample in own]).mean(dim=0).norm() for own in cameras)

    assert largest_mean(True) < 0.3 * largest_mean(False)


class Spy(torch.nn.Module):
    """A teacher whose embedding is the crop's colours, coarsely."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, pixels):
        self.seen.append(pixels)
        return torch.nn.functional.adaptive_avg_pool2d(pixels, (4, 1)).flatten(1)


def fit(module, data, steps):
    Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, max_steps=steps).fit(module, data)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_student_learns_from_crops_with_no_labels(people_folder, optimizer):
    root, teacher = people_folder(people=30, images=1), reid_zoo.wrap(Spy(), (32, 16), name="spy", terms="Private.")
    options = {"teacher": teacher, "pretrained": False, "optimization": Optimization(optimizer, lr=0.01)}
    module = IDEModule("test_resnet.r160_in1k", (64, 32), **options)

    def agreement():
        distances = [torch.pdist(model.embed(root)) for model in (module.model, teacher)]
        return torch.corrcoef(torch.stack(distances))[0, 1]

    before = agreement()
    fit(module, Unlabelled(root, people_per_batch=4), 40)
    assert agreement() > before + 0.2
    record = module.model.record
    assert (record.teachers, record.outside) == (["spy"], [{"name": "spy", "terms": "Private."}])
    assert record.saw_unlabelled(map(str, root.glob("*/*")))
    assert "**spy** was trained elsewhere" in (module.model.save_pretrained("student") / "README.md").read_text()


def test_the_teacher_sees_the_augmented_view_but_not_the_students_own_changes(people_folder):
    teacher, shown = reid_zoo.wrap(Spy(), (64, 32)), []
    views = {"augmentation": Augmentation(zoom=0.3, erase=1), "student_augmentation": Augmentation(0, 0, grey=1)}
    module = IDEModule("test_resnet.r160_in1k", (64, 32), pretrained=False, teacher=teacher, **views)
    module.model.backbone.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    fit(module, Unlabelled(people_folder()), 1)
    pairs = (teacher.network.seen[-1], teacher), (shown[-1], module.model)
    coloured, grey = (pixels * model.pixel_std + model.pixel_mean for pixels, model in pairs)
    assert coloured.std(dim=1).mean() > 10
    luma = torch.einsum("nchw,c->nhw", coloured, torch.tensor([0.299, 0.587, 0.114]))
    torch.testing.assert_close(grey, luma[:, None].expand_as(grey), atol=0.01, rtol=0)


def test_the_map_to_the_teacher_begins_as_a_good_fit():
    features = torch.randn(2000, 16)
    targets = torch.nn.functional.normalize(features @ torch.randn(16, 8) + 1)
    imitation = DistillationLoss(16, 8)
    assert imitation(features, targets)[0] > 0.5
    imitation.fit_head(features, targets)
    assert imitation(features, targets)[0] < 0.01


def test_a_teacher_embeds_views_as_it_embeds_crops():
    model, images = reid_zoo.load("mini-market1501"), torch.randint(256, (3, 3, 168, 70), dtype=torch.uint8)
    with torch.autocast("cpu"):
        taught = LoadedTeacher(Teacher(model), images.device)(images)
    torch.testing.assert_close(taught, model.embed(images), atol=1e-5, rtol=0)


def test_what_a_model_saw_passes_through_teacher_start_and_metric(cli, tiny, model, people_folder):
    site = people_folder(people=2, images=12, name="site")
    model.record.note_unlabelled(paths := list(map(str, site.glob("*/*"))))
    cli("fit", *tiny, "--model.teacher", model.save_pretrained("teacher"), "--trainer.max_steps", 1)
    cli("fit", *tiny, "--model.start_from", RUN / "version_0/model", "--trainer.max_steps", 1)
    cli("fit", "--config", "lomo-xqda-viper", "--model.features", RUN / "version_1/model", "--data", "synthetic")
    for run in (RUN / "version_0", RUN / "version_1", next(Path("runs").glob("lomo*/version_0"))):
        record = reid_zoo.load(run / "model").record
        assert (record.saw_unlabelled(paths), record.teachers) == (True, ["ide"])
    assert len(reid_zoo.load(RUN / "version_1/model").record.training["earlier_stages"]) == 1


def test_the_emphasis_stretches_only_what_predicts_the_teacher():
    imitation = DistillationLoss(4, 1)
    imitation.head.weight.data = torch.tensor([[0.0, 3, 0, 0]])
    torch.testing.assert_close(imitation.emphasis(2), torch.diag(torch.tensor([1.0, 3, 1, 1])))
    assert DistillationLoss(4, 4).emphasis(2) is None
