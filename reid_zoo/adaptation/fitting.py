"""Learning a site's corrections from its unlabelled crops."""

import copy
from collections.abc import Sequence
from itertools import combinations

import torch
import torch.nn.functional as F

from reid_zoo.adaptation.network import Adapted, damped
from reid_zoo.adaptation.norms import Moments, fit_norms, read_statistics, statistics_of, write_statistics
from reid_zoo.adaptation.site import site_samples
from reid_zoo.data.samples import Sample, class_numbers, grouped, shuffled, tracks_of
from reid_zoo.evaluation.calibration import MAX_CROPS, MIN_PAIRS, calibrated
from reid_zoo.files import StrPath
from reid_zoo.metric_learning.linear import group_labels, group_means, group_members
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.storage.record import Record

NORM_PIXELS = 2_400_000  # of the one batch that norm layers are fitted to: 200 crops of the default model
HALF_TRUSTED, SIGHTINGS_A_TRACK = 20, 3
MAX_DIRECTIONS = 256
STRENGTH = 800  # a direction with the share s of the pairs' differences is scaled by (1 + STRENGTH * s)^(-1/2)
ROUNDS = 2  # of pairing, each in the light of the last


def adapt(model: ReIDModel, folder: StrPath, *, skip_unreadable: bool = False, progress: bool = False) -> Adapted:
    source = model.base if isinstance(model, Adapted) else model
    if not source.adaptable:
        raise ValueError(f"adapt is for deep models, not for descriptors and learnt metrics such as {model.title}.")
    samples = site_samples(folder, skip_unreadable)
    cameras = grouped(samples, lambda sample: str(sample.camera))
    base = copy.deepcopy(source)
    base.precision = model.precision

    site: Moments = {}
    _fit_norms(base, samples, site)
    site_statistics, statistics, seen = read_statistics(base), [], []
    for own in cameras.values():
        _fit_norms(base, own, site)
        statistics.append(read_statistics(base))
        seen.append(base.embed([sample.path for sample in own], progress=progress))
        write_statistics(base, site_statistics)

    centre = _trust(samples) * torch.cat(seen).mean(dim=0)
    centres = [centre.lerp(x.mean(dim=0), _trust(own)) for x, own in zip(seen, cameras.values(), strict=True)]
    centred = F.normalize(torch.cat([x - middle for x, middle in zip(seen, centres, strict=True)]))
    tracks = torch.tensor(class_numbers([(sample.camera, sample.track) for sample in samples]))
    numbers = torch.tensor(class_numbers([sample.camera for sample in samples]))
    means = F.normalize(group_means(centred, tracks))
    sides, compared = group_labels(numbers, tracks), means
    for _ in range(ROUNDS):
        pairs = mutual_neighbours(compared, sides)
        axes, cuts = _played_down(means[pairs[:, 0]] - means[pairs[:, 1]])
        compared = damped(means, axes, cuts)

    adapted = Adapted(base, list(cameras), len(cuts), **base.preprocessing)
    adapted.centre, adapted.axes, adapted.cuts = centre, axes, cuts
    adapted.camera_statistics, adapted.camera_centres = torch.stack(statistics), torch.stack(centres)
    adapted.record = _record(model.record, samples, len(pairs))
    adapted.threshold, adapted.precision = model.threshold, model.precision
    _recalibrate(adapted, centred, tracks, pairs)
    return adapted.to(model.pixel_mean.device).eval()


def mutual_neighbours(means: torch.Tensor, cameras: torch.Tensor) -> torch.Tensor:
    """Pairs (P, 2) of tracks from two cameras, each of which is the other's nearest there."""
    pairs = [torch.empty(0, 2, dtype=torch.long)]
    for first, second in combinations(group_members(cameras), 2):
        similarity = means[first] @ means[second].T
        nearest = similarity.argmax(dim=1)
        mutual = similarity.argmax(dim=0)[nearest] == torch.arange(len(first))
        pairs.append(torch.stack([first, second[nearest]], dim=1)[mutual])
    return torch.cat(pairs)


def _fit_norms(model: ReIDModel, samples: Sequence[Sample], site: Moments) -> None:
    count = max(HALF_TRUSTED, NORM_PIXELS // (model.input_size[0] * model.input_size[1]))
    chosen = [samples[int(row)].path for row in shuffled(map(str, range(len(samples))), "norms")[:count]]
    if statistics_of(model):
        fit_norms(model, next(model.batches(chosen, count)), _trust(samples), site)


def _trust(samples: Sequence[Sample]) -> float:
    """The mean of a few crops says more about their people than about the camera."""
    return _trust_in(sum(min(len(track), SIGHTINGS_A_TRACK) for track in tracks_of(samples)))


def _trust_in(sightings: int) -> float:
    return sightings**3 / (sightings**3 + HALF_TRUSTED**3)


def _played_down(differences: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Directions (D, k) in which likely matches differ, and the share to cut from each."""
    scale = (STRENGTH * _trust_in(len(differences))) ** 0.5 / differences.norm().clamp(min=1e-3)
    rows = F.pad(scale * differences, (0, 0, 0, 1))  # one camera gives no pair
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        _, spreads, axes = torch.svd_lowrank(rows, min(MAX_DIRECTIONS, *rows.shape), niter=4)
    return axes.contiguous(), 1 - (1 + spreads.square()).rsqrt()


def _recalibrate(model: Adapted, centred: torch.Tensor, tracks: torch.Tensor, pairs: torch.Tensor) -> None:
    """Unpaired tracks are taken for strangers. True matches among them can only make the threshold stricter.

    They are measured before the last map, which parts the people that it was fitted to more than it will others.
    """
    step = 1 + len(centred) // MAX_CROPS
    linked = torch.eye(int(tracks.max()) + 1, dtype=torch.bool)
    linked[pairs[:, 0], pairs[:, 1]] = linked[pairs[:, 1], pairs[:, 0]] = True
    embeddings, tracks = centred[::step], tracks[::step]
    strangers = torch.cdist(embeddings, embeddings)[(~linked[tracks][:, tracks]).triu()]
    if len(strangers) >= MIN_PAIRS:
        found = calibrated(strangers)
        model.threshold = found.threshold
        model.record.calibration = {"slope": found.slope, "data": [{"name": "the site, unlabelled", **found._asdict()}]}


def _record(source: Record, samples: Sequence[Sample], pairs: int) -> Record:
    record = Record(source.name and f"{source.name.removesuffix('-adapted')}-adapted", calibration=source.calibration)
    record.inherit(source)
    record.training = copy.deepcopy(source.training)
    record.training["adaptation"] = {"crops": len(samples), "tracks": len(tracks_of(samples)), "pairs": pairs}
    record.note_unlabelled([sample.path for sample in samples])
    return record
