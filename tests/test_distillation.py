"""Training a student on a teacher's embeddings."""

import csv
import json
from pathlib import Path

import pytest
import torch

import reid_zoo
from reid_zoo.models.ide.network import IDE
from reid_zoo.networks.backbone import Backbone
from reid_zoo.training.distillation import Teacher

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
    teacher = Teacher(whole.save_pretrained(tmp_path / "whole"), torch.device("cpu"))
    student = IDE("test_vit.r160_in1k", (32, 32), depth=2)
    assert teacher.lend_weights(student.backbone, chosen)
    with pytest.raises(ValueError, match="must be 2 numbers"):
        teacher.lend_weights(student.backbone, [0, 99])
    assert not teacher.lend_weights(Backbone("test_vit.r160_in1k", (64, 32), "avg", 2))
    blocks = reid_zoo.load(student.save_pretrained(tmp_path / "student")).backbone.network.blocks
    for block, number in zip(blocks, taken, strict=True):
        torch.testing.assert_close(block.state_dict(), whole.backbone.network.blocks[number].state_dict())


@pytest.mark.parametrize(
    ("backbone", "depth"), [("test_vit.r160_in1k", 0), ("test_vit.r160_in1k", 99), ("resnet18", 2)]
)
def test_impossible_depths_are_refused(backbone, depth):
    with pytest.raises(ValueError, match="blocks to keep"):
        IDE(backbone, (32, 32), depth=depth)
