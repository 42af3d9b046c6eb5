import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import reid_zoo
from reid_zoo.data.benchmarks import WARD
from reid_zoo.demo import main as demo


@pytest.fixture
def saved(model, tmp_path):
    return model.save_pretrained(tmp_path / "saved")


@pytest.fixture
def ward(picture, tmp_path):
    for seed, (person, camera, frame) in enumerate(product(range(14), (1, 2, 3), (1, 2))):
        picture(tmp_path / f"ward/WARD/{person:04}{camera:04}{frame:04}.png", seed)
    return tmp_path / "ward"


def test_list_imports_no_torch(python):
    program = "import sys; from reid_zoo.cli.main import main; main(['list']); print('torch' in sys.modules)"
    output = python("-c", program)
    assert "dinov2-mixed (default)" in output
    assert output.split()[-1] == "False"


def test_embed(cli, saved, model, people_folder):
    root = people_folder()
    cli("embed", root, "--model", saved)
    with np.load("embeddings.npz") as written:
        assert written["paths"].tolist() == sorted(map(str, root.glob("*/*.png")))
        np.testing.assert_array_equal(written["embeddings"], model.embed(root))
    assert "already exists" in cli("embed", root, "--model", saved, fails=True).err


def test_unreadable_images_stop_or_are_listed(cli, saved, people_folder):
    root = people_folder(people=4)
    (root / "person 0/empty.jpg").touch()
    evaluate = ("evaluate", saved, "--data", "folder", "--root", root, "--test-fraction", 1, "--json")
    for command in (("embed", root, "--model", saved), evaluate):
        assert "empty.jpg" in cli(*command, fails=True).err
        printed = cli(*command, "--skip-unreadable")
        assert "empty.jpg" in printed.err
    assert json.loads(printed.out)["valid_queries"] == len(np.load("embeddings.npz")["paths"]) == 12


def test_compare(cli, saved, model, picture):
    images = [picture(Path(f"{n}.png"), seed=n) for n in range(2)]
    expected = model.distance(*model.embed(images).split(1)).item()
    result = json.loads(cli("compare", "0.png", "1.png", "--model", saved, "--json").out)
    assert result == {"distance": pytest.approx(expected), "threshold": None, "same_person": None}
    model.threshold = 2 * expected
    assert "a match" in cli("compare", "0.png", "1.png", "--model", model.save_pretrained("calibrated")).out


def test_evaluate_reports_the_main_protocol_first(cli, saved):
    report = json.loads(cli("evaluate", saved, "--data", "synthetic", "--ap", "trapezoid", "--rerank", "--json").out)
    assert (report["protocol"], report["ap"], report["rerank"]) == ("clothes-changing", "trapezoid", True)
    assert report["valid_queries"] == 24 * 2 * 3
    assert report["mAP"] == report["protocols"]["clothes-changing"]["mAP"] != report["protocols"]["general"]["mAP"]


def test_ten_splits_give_mean_and_spread_and_are_recorded(cli, saved, ward):
    for _ in range(2):
        assert "±" in cli("evaluate", saved, "--data", "ward", "--root", ward, "--record").out
    (scores,) = reid_zoo.load(saved).record.scores
    assert (scores["trials"], scores["unit"]) == (10, "tracks")
    assert scores["std"]["mAP"] > 0
    assert f"| {100 * scores['mAP']:.1f} |" in (saved / "README.md").read_text()


def test_a_model_is_tested_only_on_the_split_that_it_was_trained_on(cli, model, ward, tiny):
    for split in (3, 5):
        model.record.trained_on = WARD(ward, split).provenance()
        model.save_pretrained(f"split{split}")
    options = ("--data", "ward", "--root", ward, "--json")
    alone = [json.loads(cli("evaluate", name, *options).out) for name in ("split3", "split5")]
    pooled = json.loads(cli("evaluate", "split3", "split5", *options).out)
    assert [report["splits"] for report in (*alone, pooled)] == [[3], [5], [3, 5]]
    assert pooled["mAP"] == pytest.approx((alone[0]["mAP"] + alone[1]["mAP"]) / 2)
    with pytest.raises(ValueError, match="another split"):
        reid_zoo.evaluate([reid_zoo.load("split3")] * 2, WARD(ward))
    options = ("--model.last_stride", 2, "--model.whitening", 0, "--model.start_from", "split3")
    options += ("--data", "ward", "--data.root", ward)
    assert "Use split 3" in cli("test", *tiny[:6], *options, fails=True).err


def test_several_models_and_benchmarks_make_one_table(cli, saved, ward):
    options = ("evaluate", saved, "lomo", "--data", "ward", "synthetic", "--root", ward)
    reports = json.loads(cli(*options, "--json").out)
    assert [(r["data"], r["model"]) for r in reports] == list(product(("ward", "synthetic"), (str(saved), "lomo")))
    alone = json.loads(cli("evaluate", "lomo", "--data", "ward", "--root", ward, "--json").out)
    assert reports[1] == alone
    table = cli("evaluate", saved, "lomo", "--data", "ward", "--root", ward).out
    assert (table.count("mAP"), f"{100 * alone['mAP']:.1f} ±" in table) == (1, True)
    assert "one model and one benchmark" in cli(*options, "--report", fails=True).err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("fit --config ide-synthetic --model.bakbone x", "bakbone"),
        ("fit --config ide-synthetic --model nope.Foo", "nope.Foo"),
        ("fit --config ide-synthetic --model.pooling zzz", "--model.pooling"),
        ("fit --config ide-synthetic --model.optimization.lrr 3", "lrr"),
        ("fit --config ide-synthetic --model.optimization.lr -1", "lr > 0"),
        ("fit --config ide-synthetic --model.extra_losses+ torch.nn.Linear", "torch.nn.Linear"),
        ("fit --config ide-synthetic --trainer.max_epochs x", "--trainer.max_epochs x"),
        ("fit --config ide-synthetic --data.people_per_batch 0", "people_per_batch"),
        ("fit --config ide-synthetic --import gone.py", "gone.py"),
        ("embed . --modle x", "--modle"),
    ],
)
def test_a_wrong_option_or_class_gets_one_line_that_names_it(cli, arguments, named):
    (line,) = (line for line in cli(*arguments.split(), fails=True).err.splitlines() if "Seed set" not in line)
    assert named in line
    assert len(line) < 200


def test_add(cli, tiny):
    cli("fit", *tiny)
    run = "runs/ide-synthetic/version_0"
    cli("add", run)
    assert reid_zoo.load("ide-synthetic").record.trained_on[0]["name"] == "synthetic"
    assert json.loads(cli("list", "--pretrained", "--json").out)["ide-synthetic"]["weights"] == "yours"
    assert "already has" in cli("add", run, fails=True).err
    for name in ("ide-ltcc", "ide-ltcc-v2"):
        assert "trained on ltcc, but" in cli("add", run, "--name", name, fails=True).err
    assert "--name" in cli("add", run, "--name", "../outside", fails=True).err
    cli("add", f"{run}/checkpoints/last.ckpt", "--overwrite")
    assert next(reid_zoo.load("ide-synthetic").parameters()).equal(
        next(reid_zoo.load(f"{run}/checkpoints/last.ckpt").parameters())
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate saved --data duke", "Choose from: market1501"),
        ("evaluate saved --data ltcc --root .", "agreement"),
        ("evaluate saved --data folder", "needs a root"),
        ("evaluate saved --data synthetic --device gpu", "Cannot use the device"),
        ("evaluate savde --data synthetic", "savde"),
        ("embed nowhere", "nowhere"),
        ("embed . --output out.csv", ".npz"),
        ("fit --config ide-market1501", "Get it from"),
        ("fit --config ide-market", "ide-market"),
        ("fit --config ide-synthetic --model.backbone resnet19", "no backbone"),
        ("fit --config ide-synthetic --data.split 2", "no split 2"),
        ("fit --config ide-synthetic --data duke", "Choose from: market1501"),
        ("fit --config ide-synthetic --trainer.accelerator cpu --trainer.devices 0", "devices"),
        ("fit --config ide-synthetic --trainer.precision 16-true", "16-mixed"),
        ("fit --config ide-synthetic", "pretrained"),
        ("test --config ide-synthetic --ckpt_path saved/config.json", "not a Lightning checkpoint"),
    ],
)
def test_mistakes_get_one_message(cli, saved, arguments, message, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    printed = cli(*arguments.split(), fails=True)
    assert message in printed.err
    assert "Traceback" not in printed.err
    assert len(printed.err.splitlines()) < 20


def test_the_demo_finds_people(capsys):
    demo()
    assert "rank-1" in capsys.readouterr().out
    assert Path("demo.html").read_text(encoding="utf-8").count("<img") == 24 * 9
    assert Path("demo-tracks.html").read_text(encoding="utf-8").count("<article") == 6
