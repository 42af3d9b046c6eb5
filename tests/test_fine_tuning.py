"""A fine-tuned model is scored before and after, and is ready to use."""

import copy
import re
import shutil
from pathlib import Path

import pytest
import torch
from test_training import LAST

import reid_zoo
from reid_zoo.data.benchmarks import PeopleFolders, Synthetic
from reid_zoo.data.scene import Walk, film
from reid_zoo.evaluation.calibration import calibrated
from reid_zoo.training.threshold import inherit_threshold

TUNED = Path("runs/dinov2-folder/version_0/model")


def test_the_default_tuned_on_all_of_nine_people_identifies_and_tracks_at_once(cli, monkeypatch):
    monkeypatch.setattr("reid_zoo.training.threshold.STAND_INS", 60)
    for sample in Synthetic(people=18, frames=2).current.train:
        if sample.outfit == "0":
            Path("people", sample.person).mkdir(parents=True, exist_ok=True)
            shutil.copy(sample.path, Path("people", sample.person))
    options = ["--data.root=people", "--data.test_fraction=0", "--trainer.max_steps=2"]
    assert "no score before and after" in cli("fit", "--config=dinov2-folder", *options).err
    tuned = reid_zoo.load(TUNED)
    assert tuned.shows_nobody(tuned.embed(torch.zeros(1, 3, 128, 64, dtype=torch.uint8)))
    assert tuned.record.training["earlier_stages"][-1]["name"] == "dinov2-mixed"
    assert "threshold of dinov2-mixed" in (TUNED / "README.md").read_text()

    gallery, people = reid_zoo.Gallery(tuned), sorted(Path("people").iterdir())
    for person in people:
        gallery.add(person.name, min(person.iterdir()))
    assert gallery.identify(sorted(people[3].iterdir())[1]) == [people[3].name]
    boxes = film(Path("door.mp4"), [Walk(0, 0, 3)], [n / 5 for n in range(15)], 0)
    assert "Found 1 people" in cli("track", "door.mp4", "--detections", boxes, "-m", TUNED).err


@pytest.mark.parametrize("data", ["folder", "synthetic"])
def test_the_printed_scores_are_those_of_both_models(cli, tiny, model, picture, data):
    for number in range(24):
        picture(Path(f"people/{number % 8}/{number}.png"), seed=number)
    cli("fit", *tiny, "--trainer.max_steps=1")
    own = [*tiny[:6], "--data=folder", "--data.root=people"] if data == "folder" else tiny
    printed = cli("fit", *own, "--model.start_from", LAST, "--trainer.max_steps=5").out
    before, after = (float(text) / 100 for text in re.findall(r"mAP ([\d.]+)%", printed))
    scored = PeopleFolders("people") if data == "folder" else Synthetic(people=16, frames=2, val_fraction=0.25)
    if data == "synthetic":  # its test people stay unseen
        scored.splits = [scored.fitting]
    assert ("test people" in printed) == (data == "folder")
    for score, source in ((before, LAST), (after, max(Path(f"runs/ide-{data}").glob("*/model")))):
        assert score == pytest.approx(reid_zoo.evaluate(reid_zoo.load(source), scored)["mAP"], abs=1e-3)


def test_the_threshold_follows_strangers_who_have_come_closer(model):
    data = Synthetic(people=80, frames=2, val_fraction=0)
    strangers = [sample.path for sample in data.current.protocols[0].query if sample.outfit == "0"]

    def true_threshold(one):
        rows = one.embed(strangers)
        return calibrated(one.distance(rows, rows), torch.arange(len(rows)) // 3).threshold

    with torch.no_grad():
        for _ in range(30):  # to centre its features
            model.train()(next(model.batches(strangers, 32)))
    model.eval().threshold = true_threshold(model)
    inherit_threshold(same := copy.deepcopy(model), model, data)
    assert same.threshold == pytest.approx(model.threshold)

    (crowded := copy.deepcopy(model)).neck.bias.data += 1
    inherit_threshold(crowded, model, data)
    assert 0.8 * true_threshold(crowded) < crowded.threshold < 1.1 * true_threshold(crowded) < model.threshold
