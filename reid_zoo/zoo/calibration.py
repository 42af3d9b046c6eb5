"""Giving a model its threshold, from labelled people that it was not trained on."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from reid_zoo.data.benchmarks.folder import OwnData
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import Sample, class_numbers, grouped, samples_in
from reid_zoo.evaluation.calibration import MAX_CROPS, MIN_PEOPLE, calibrated, typical_distance
from reid_zoo.metric_learning.linear import group_means
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.zoo.evaluation import embedded


def calibrate(model: ReIDModel, *data: ReIDDataModule, progress: bool = False) -> float:
    """Set and return `model.threshold`, so that 1% of strangers' crops pass on the data where that is hardest.

    Of a benchmark only the training people count, never the test people; of your own data, everybody.
    """
    model = model.embedder()
    model.require_fixed_distance()
    if not data:
        raise ValueError("Give the data to calibrate on.")
    found: list[dict[str, Any]] = []
    for one in data:
        samples = _unseen_samples(model, one)
        embeddings = embedded(model, samples, progress)
        people = torch.tensor(class_numbers([sample.person for sample in samples]))
        cameras = torch.tensor(class_numbers([sample.camera for sample in samples]))
        distances = model.distance(embeddings, embeddings)
        typical = typical_distance(distances, people, cameras)
        found.append({"name": one.name, **calibrated(distances, people)._asdict(), "typical": typical})
        if model.adaptable:  # what `adapt` will make of it
            centred = F.normalize(embeddings - group_means(embeddings, cameras)[cameras] * _crowded(people, cameras))
            found[-1]["centred"] = calibrated(torch.cdist(centred, centred), people).threshold
    strictest = min(found, key=lambda entry: entry["threshold"])
    model.threshold = float(strictest["threshold"])
    slope = min(entry["slope"] for entry in found)  # cameras that differ much stretch it, and the threshold has them
    kept = {key: value for key, value in model.record.calibration.items() if key in ("unadapted", "without_camera")}
    model.record.calibration = kept | {"slope": slope, "typical": strictest["typical"], "data": found}
    if model.adaptable:
        model.record.calibration["centred"] = min(entry["centred"] for entry in found)
    return model.threshold


def _crowded(people: torch.Tensor, cameras: torch.Tensor) -> torch.Tensor:
    """For each crop (N, 1), whether its camera saw enough people for its mean to be the camera's."""
    return (torch.stack([cameras, people]).unique(dim=1)[0].bincount() >= MIN_PEOPLE)[cameras, None]


def _unseen_samples(model: ReIDModel, data: ReIDDataModule) -> Sequence[Sample]:
    own = samples_in(data.current.protocols) if isinstance(data, OwnData) else ()
    samples = {sample.path: sample for sample in (*own, *data.current.train)}.values()
    seen = {mark for record in model.record.trained_on for mark in record["fingerprints"].split()}
    people = grouped(samples, lambda sample: sample.person).values()
    unseen = [person for person in people if seen.isdisjoint(data.fingerprints(person))]
    if not unseen:
        raise ValueError(f"The model was trained on all the people that {data.name} has for calibration.")
    most = max(2, MAX_CROPS // len(unseen))  # of each person
    return [sample for person in unseen[: MAX_CROPS // 2] for sample in person[:: math.ceil(len(person) / most)]]
