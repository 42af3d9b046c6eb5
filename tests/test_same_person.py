"""Deciding who is the same person, and the thresholds behind it."""

import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import reid_zoo
from reid_zoo import Gallery
from reid_zoo.data.benchmarks import PeopleFolders, Synthetic
from reid_zoo.evaluation.calibration import calibrated
from reid_zoo.matching.rule import Rule


class Crowd:
    """Embeddings of people who share a camera, each seen with some noise. `model` is calibrated on such crops."""

    def __init__(self, model):
        self.size, self.camera = model.dimensions, 0.5 * F.normalize(torch.randn(1, model.dimensions))
        crops = self.crops(self.people(500), 2).flatten(0, 1)
        found = calibrated(torch.cdist(crops, crops), torch.arange(1000) // 2)
        model.threshold, model.record.calibration = found.threshold, {"slope": found.slope}

    def people(self, count):
        return F.normalize(torch.randn(count, self.size)) + self.camera

    def crops(self, people, each=1, noise=0.6):
        return F.normalize(
            people[:, None] + noise * F.normalize(torch.randn(len(people), each, self.size), dim=2), dim=2
        )


def named(answers):
    return sum(answer != "unknown" for answer in answers) / len(answers)


@pytest.mark.parametrize("names", [1, 10, 300])
@pytest.mark.parametrize("entries", [1, 8])
@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_strangers_are_named_no_more_often_than_promised(model, names, entries, rate):
    crowd, gallery = Crowd(model), Gallery(model)
    known = crowd.people(names)
    gallery.add([str(n // entries) for n in range(names * entries)], crowd.crops(known, entries).flatten(0, 1))
    assert named(gallery.identify(crowd.crops(crowd.people(1000))[:, 0], false_accepts=rate)) < 2 * rate
    found = gallery.identify(crowd.crops(known)[:, 0], false_accepts=rate)
    assert sum(map(str.__eq__, found, gallery.names, strict=True)) >= 0.9 * names


def test_the_rate_holds_for_tracks(model):
    crowd, gallery = Crowd(model), Gallery(model)
    for number, frames in enumerate(crowd.crops(known := crowd.people(10), 20)):
        gallery.add(str(number), frames, track=True)
    gallery = Gallery.load(gallery.save("tracks.gallery"), model)
    assert named([gallery.identify(frames, track=True)[0] for frames in crowd.crops(crowd.people(300), 20)]) < 0.02
    assert [gallery.identify(frames, track=True)[0] for frames in crowd.crops(known, 5)] == gallery.names


@pytest.mark.parametrize("frames", [63, 64, 500])
def test_near_identical_entries_count_as_one_and_k_changes_nothing(model, frames):
    crowd, once, often = Crowd(model), Gallery(model), Gallery(model)
    first = crowd.crops(known := crowd.people(10))[:, 0]
    once.add(list("abcdefghij"), first)
    often.add([name for name in once.names for _ in range(frames)], crowd.crops(first, frames, 0.01).flatten(0, 1))
    queries = crowd.crops(known, noise=1.2)[:, 0]
    wanted = [found[0].cutoff for found in once.search(queries)]
    for k in (1, 10, 1000):
        assert [found[0].cutoff for found in often.search(queries, k)] == pytest.approx(wanted, abs=0.01)


def test_a_crop_must_always_match_itself():
    assert Rule(1.0, 0.1, 0.01).cutoff(10**30, coherence=0.3) > 0
    assert Rule(1.0, 0.1, 0.01).cutoff() == pytest.approx(1)


def test_crops_that_show_nobody_match_nothing(model):
    crowd, gallery = Crowd(model), Gallery(model)
    model.marks_nobody, blank = True, torch.eye(model.dimensions)[-1:]
    gallery.add(["blank", "ada"], torch.cat([blank, ada := crowd.crops(crowd.people(1))[0]]))
    assert gallery.identify(torch.cat([blank, ada])) == ["unknown", "ada"]
    (track,), (crop,) = gallery.search(torch.cat([blank, ada, 0 * ada]), 1, track=True)[0], gallery.search(ada, 1)[0]
    assert (track.distance, track.cutoff) == pytest.approx((crop.distance, crop.cutoff), abs=1e-5)


def test_the_commands_report_the_cutoff_and_move_it(cli, model, people_folder):
    model.threshold, model.record.calibration = 0.5, {"slope": 0.1}
    root, options = people_folder(), ["-m", model.save_pretrained("saved"), "--json"]
    cutoffs = []
    for rate in (0.01, 0.1):
        compared = json.loads(
            cli("compare", root / "person 0/0.png", root / "person 1/0.png", *options, "--false-accepts", rate).out
        )
        found = cli("search", root / "person 0/0.png", root, *options, "--false-accepts", rate, "--overwrite").out
        match = json.loads(found)["queries"][0]["matches"][0]
        assert f"cut-off {match['cutoff']:.2f}" in Path("search.html").read_text()
        cutoffs.append((compared["threshold"], match["cutoff"]))
    assert [cutoff[0] for cutoff in cutoffs] == pytest.approx([0.5, 0.6])
    assert cutoffs[0][1] < cutoffs[1][1] < 0.6
    assert "between 0 and 1" in cli("compare", root, root, *options, "--false-accepts", 5, fails=True).err


def test_calibration_counts_people_and_weighs_them_alike():
    with pytest.raises(ValueError, match=r"10 people .* there are 2"):
        calibrated(torch.rand(36, 36), torch.arange(36) // 18)
    rows, people = F.normalize(torch.randn(60, 16)), torch.arange(60)
    repeated = torch.cat([people, torch.arange(400) % 2])
    once, often = (calibrated(torch.cdist(rows[p], rows[p]), p).threshold for p in (people, repeated))
    assert once == pytest.approx(often)


def test_calibrate_uses_only_people_that_were_not_trained_on(cli, model, people_folder):
    root = people_folder(people=20)
    model.record.trained_on = PeopleFolders(root, val_fraction=0, test_fraction=0.6).provenance()
    cli("calibrate", "-m", model.save_pretrained("base"), "--root", root)
    config = json.loads(Path("ide-calibrated/config.json").read_text())
    assert [(data["people"], data["pairs"]) for data in config["calibration"]["data"]] == [(12, 9 * 66)]
    assert config["threshold"] > 0
    reid_zoo.calibrate(model, Synthetic(people=24, frames=2))
    assert model.record.calibration["data"][0]["people"] == 12  # none of the test people
    model.record.trained_on = Synthetic(people=24, frames=2, val_fraction=0).provenance()
    with pytest.raises(ValueError, match="trained on all"):
        reid_zoo.calibrate(model, Synthetic(people=24, frames=2))
