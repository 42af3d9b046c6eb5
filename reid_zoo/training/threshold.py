"""A fine-tuned model's threshold, where too few unseen people are left to calibrate it on."""

from collections.abc import Sequence

import numpy as np
import torch

from reid_zoo.data import rendering
from reid_zoo.data.augment import Augmentation
from reid_zoo.data.draws import hashed, seeded
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import Sample, numbered, people_in, samples_in
from reid_zoo.evaluation.calibration import MAX_CROPS, MIN_PEOPLE, calibrated, stranger_distances
from reid_zoo.io.batches import read_batch
from reid_zoo.io.images import Size
from reid_zoo.networks.reid import ReIDModel

STAND_INS = 200  # of each kind
TAIL = (0.02, 0.2)  # shares of their pairs, a power of ten apart


def inherit_threshold(model: ReIDModel, start: ReIDModel, data: ReIDDataModule) -> None:
    """Move `start`'s threshold by as much as training has moved the closest strangers, wherever that is least.

    Training parts the people that it sees, so they cannot tell. Their crops in new outfits stand in for strangers on
    these cameras, and rendered people for those on others.
    """
    if start.threshold is None or not (start.adaptable and model.adaptable):
        return
    shown = [sample for part in data.parts if part.kind != "nobody" for sample in part.fitting.train]
    moves, stretches = [], []
    for crops, people in (_in_new_outfits(shown, model.input_size), _rendered(model.input_size)):
        if len(people.unique()) > 1:
            before, after = (_tail(one, crops, people) for one in (start, model))
            moves.append(after[0] - before[0])
            stretches.append((after[1] - after[0]) / max(before[1] - before[0], 1e-6))
    model.threshold = start.threshold + min(moves)
    held_back = list(dict.fromkeys(samples_in(data.fitting.protocols[:1])))
    if len(people_in(held_back := held_back[:: 1 + len(held_back) // MAX_CROPS])) >= MIN_PEOPLE:
        rows, people = model.embed([s.path for s in held_back]), torch.tensor(numbered(s.person for s in held_back))
        model.threshold = min(model.threshold, calibrated(model.distance(rows, rows), people).threshold)
    earlier = start.record.calibration
    model.record.calibration = {"slope": earlier.get("slope", 0) * max(stretches), "inherited_from": start.title}
    model.record.calibration |= {"typical": earlier["typical"]} if earlier.get("typical") else {}


def _tail(model: ReIDModel, crops: torch.Tensor, people: torch.Tensor) -> list[float]:
    rows = model.embed(crops)
    return stranger_distances(model.distance(rows, rows), people).quantile(torch.tensor(TAIL)).tolist()


def _in_new_outfits(samples: Sequence[Sample], size: Size) -> tuple[torch.Tensor, torch.Tensor]:
    numbers = torch.arange(STAND_INS)
    chosen = [samples[number * len(samples) // STAND_INS] for number in range(STAND_INS)]
    crops = read_batch([sample.path for sample in chosen], size)
    with seeded(numbers, crops[hashed(numbers) % STAND_INS]):
        crops = Augmentation(recolour=1, splice=1).redressed(crops)
    return crops, torch.tensor(numbered(sample.person or sample.path for sample in chosen))


def _rendered(size: Size) -> tuple[torch.Tensor, torch.Tensor]:
    rng = np.random.default_rng(0)
    cameras, images = [rendering.Camera.random(rng) for _ in range(2)], []
    for number in range(STAND_INS):
        figure, (yaw, phase) = (rendering.Body.random(rng), rendering.Outfit.random(rng)), rng.uniform(-1, 1, 2)
        images.append(rendering.render(*figure, cameras[number % 2], 180 * yaw, np.pi * phase, rng).image)
    return read_batch(images, size), torch.arange(STAND_INS)
