"""`evaluate` with a recipe in place of weights."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import reid_zoo
from reid_zoo.data.benchmarks import VIPeR
from reid_zoo.models.handcrafted.module import SDALFModule
from reid_zoo.zoo.catalogue import recipe_file


@pytest.fixture
def viper(picture):
    for person in range(12):
        for camera in "ab":
            picture(Path(f"VIPeR/cam_{camera}/{person:03}_0.bmp"), seed=person + 6 * (camera == "b") * (person % 2))
    return ["--data", "viper", "--root", "VIPeR", "--json"]


def test_a_metrics_recipe_file_is_solved_for_every_split(cli, viper):
    recipe = yaml.safe_load(recipe_file("lomo-xqda-viper").read_text())
    recipe["model"]["init_args"] |= {"features": "pose", "components": 3}
    Path("my.yaml").write_text(yaml.safe_dump(recipe))
    options = ["--model.features", "pose", "--model.components=3"]
    by_file, by_options, changed = (
        json.loads(cli("evaluate", *given, *viper).out)
        for given in (["my.yaml"], ["lomo-xqda-viper", *options], ["my.yaml", "--model.components", 1])
    )
    assert by_file["splits"] == list(range(10))
    assert by_file["mAP"] == by_options["mAP"] != changed["mAP"]
    assert changed["model"] == "my.yaml --model.components=1"


def test_a_descriptor_is_scored_with_its_options(cli, viper):
    report = json.loads(cli("evaluate", "sdalf", "--model.colour_space", "rgb", "--model.descriptors=[wh]", *viper).out)
    wanted = reid_zoo.evaluate(SDALFModule(("wh",), "rgb").model.eval(), VIPeR("VIPeR"))
    assert (report["trials"], report["mAP"]) == (10, pytest.approx(wanted["mAP"]))


def test_a_deep_recipe_is_trained_on_each_split(cli, viper, monkeypatch):
    monkeypatch.setattr(VIPeR, "list_splits", lambda self, every=VIPeR.list_splits: every(self)[:2])
    shutil.copy(recipe_file("ide-synthetic"), "my.yaml")
    options = ["--model.backbone", "test_resnet.r160_in1k", "--model.pretrained=false", "--trainer.max_epochs", 1]
    report = json.loads(cli("evaluate", "my.yaml", *options, *viper).out)
    models = [reid_zoo.load(folder) for folder in sorted(Path("runs").rglob("model"))]
    assert [model.record.trained_on[0]["split"] for model in models] == report["splits"] == [0, 1]
    assert report["mAP"] == pytest.approx(reid_zoo.evaluate(models, VIPeR("VIPeR"))["mAP"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["sdalf", "--model.color_space", "rgb"], "color_space"),
        (["sdalf", "--model.colour_space", "cmyk"], "cmyk"),
        (["sdalf", "--model.colour_space"], "--data"),
        (["sdalf", "--trainer.max_epochs", 1], "only --model. options"),
        (["lomo", "--model.size", 1], "lomo is none"),
        (["mini-market1501", "--model.mirror", "true"], "give mini-market1501.yaml"),
        (["sdalf", "--model.pattern", 5, "--record"], "--record needs one model"),
        (["missing.yaml"], "missing"),
        (["empty.yaml"], "no model section"),
        (["broken.yaml"], "not valid YAML"),
    ],
)
def test_what_cannot_be_scored_is_refused_in_one_line(cli, viper, given, message):
    Path("empty.yaml").touch()
    Path("broken.yaml").write_text("model: [")
    (line,) = cli("evaluate", *given, *viper, fails=True).err.splitlines()
    assert message in line


def test_the_list_says_over_how_many_splits_a_score_is(cli):
    rows = {line.split()[0]: line for line in cli("list").out.splitlines() if line.strip()}
    assert "one split" in rows["mcm-label-free-ward"]
    assert "mean of 10" in rows["mini-mixed"]
