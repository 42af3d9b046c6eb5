"""Learning a site's corrections from its unlabelled crops. Evidence is counted in people, never in crops."""

import copy
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from reid_zoo.adaptation.correction import camera_nuisance, nuisance_axes, pair_nuisance
from reid_zoo.adaptation.network import Adapted, attenuated
from reid_zoo.adaptation.norms import batch_norms, fit_norms, read_statistics, write_statistics
from reid_zoo.adaptation.pairing import likely_pairs
from reid_zoo.adaptation.site import crops_of
from reid_zoo.data.samples import Sample, numbered, tracks_of
from reid_zoo.evaluation.calibration import MAX_CROPS, calibrated, typical_distance
from reid_zoo.evaluation.distances import cosine_of
from reid_zoo.files import StrPath
from reid_zoo.matching.cameras import MIN_PEOPLE, camera_means, can_correct, trust_in
from reid_zoo.matching.clusters import cluster
from reid_zoo.matching.rule import Rule
from reid_zoo.metric_learning.linear import group_labels, group_means, group_members
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.storage import site_file
from reid_zoo.storage.record import Record

NORM_PIXELS = 2_400_000  # of the crops that batch norm is fitted to: about 300 of 128 x 64
FOREIGN = 0.05  # mean cosine between strangers; under it, a model's own batch norm beats one fitted to a few crops
ROUNDS = 2  # of pairing, each in the light of the last
UNCALIBRATED_CUT = 0.5  # of the median distance between a camera's tracks, where no threshold says what one person is
ONE_PERSON = 0.7  # if each folder's commonest person has this share of all tracks, the folders are no cameras


def adapt(model: ReIDModel, folder: StrPath, *, skip_unreadable: bool = False, progress: bool = False) -> Adapted:
    if not model.adaptable:
        raise ValueError(f"adapt is for deep models, not for descriptors and learnt metrics such as {model.title}.")
    with crops_of(folder, skip_unreadable) as samples:
        return _adapted(model, samples, folder, progress)


def _adapted(model: ReIDModel, samples: Sequence[Sample], folder: StrPath, progress: bool) -> Adapted:
    base = copy.deepcopy(model.base if isinstance(model, Adapted) else model)
    base.precision, base.text_map = model.precision, None
    base.threshold, calibration = model.record.calibration.get("unadapted", (model.threshold, model.record.calibration))
    base.record = Record(calibration=calibration)
    site = SiteCrops(base, samples, progress)
    if not site_file.is_site(Path(folder).expanduser()):
        site.refuse_folders_of_people(folder)

    statistics = read_statistics(base).repeat(len(site.names), 1)
    centre, centres = torch.zeros(base.dimensions), torch.zeros(len(site.names), base.dimensions)
    pairs, nuisance, seen = 0, torch.empty(0, base.dimensions), site.embeddings
    if corrected := can_correct(site.sighted_by):
        if batch_norms(base) and site.is_foreign():
            statistics, seen = _fit_norms(base, site, progress)
        centre, centres = camera_means(site.by_sighting(seen), site.sighted_by, len(site.names))
        nuisance = camera_nuisance(centre, centres)
        centred = F.normalize(seen - centres[site.cameras])
        by_camera = attenuated(centred, *nuisance_axes(nuisance))
        nuisance, pairs = _with_pairs(nuisance, F.normalize(site.by_sighting(centred)), site.sighted_by)
    axes, cuts = nuisance_axes(nuisance)

    adapted = Adapted(base, site.names, len(cuts), **base.preprocessing)
    adapted.centre, adapted.axes, adapted.cuts = centre, axes, cuts
    adapted.camera_statistics, adapted.camera_centres = statistics, centres
    adapted.record = _record(model.record, site, pairs, corrected)
    adapted.threshold, adapted.precision, adapted.text_map = base.threshold, model.precision, model.text_map
    adapted.record.calibration = calibration | {"unadapted": (base.threshold, calibration)}
    if corrected:
        _move_threshold(adapted, site, by_camera, F.normalize(seen - centre))
    return adapted.to(model.pixel_mean.device).eval()


class SiteCrops:
    """A site's crops as the unadapted model sees them. A sighting is all of one person's tracks in one camera."""

    def __init__(self, model: ReIDModel, samples: Sequence[Sample], progress: bool) -> None:
        self.names = list(dict.fromkeys(str(sample.camera) for sample in samples))
        embeddings = model.embed([sample.path for sample in samples], progress=progress)
        if not (shown := ~model.shows_nobody(embeddings)).any():
            raise ValueError(f"None of the crops shows a person, such as {samples[0].path}.")
        self.samples, self.embeddings = [s for s, kept in zip(samples, shown, strict=True) if kept], embeddings[shown]
        self.cameras = torch.tensor([self.names.index(str(sample.camera)) for sample in self.samples])
        self.tracks = torch.tensor(numbered((sample.camera, sample.track) for sample in self.samples))
        means, seen_by = group_means(self.embeddings, self.tracks), group_labels(self.cameras, self.tracks)

        self.calibrated = model.threshold is not None
        loose = model.threshold or UNCALIBRATED_CUT * _median_within(means, seen_by)
        self.sightings = torch.zeros(len(means), dtype=torch.long)  # of each track
        for rows in filter(len, group_members(seen_by)):
            self.sightings[rows] = self.sightings.max() + 1 + _sightings(means[rows], loose, model.record.calibration)
        self.sightings -= 1
        self.sighted_by = group_labels(seen_by, self.sightings)
        self.headcounts = self.sighted_by.bincount(minlength=len(self.names))
        # Two crops are surely of strangers if not even this looser cut joins them.
        self.people = cluster(self.by_sighting(self.embeddings), cosine_of(loose))[self.sightings[self.tracks]]

    def by_sighting(self, embeddings: torch.Tensor) -> torch.Tensor:
        """The mean of each sighting's tracks' means."""
        return group_means(group_means(embeddings, self.tracks), self.sightings)

    def is_foreign(self) -> bool:
        """Whether any camera's people have much in common to the model, unlike those that it was trained on."""
        people = F.normalize(self.by_sighting(self.embeddings))
        crowds = (people[rows] for rows in group_members(self.sighted_by) if len(rows) >= MIN_PEOPLE)
        return any(1 - crowd.var(dim=0).sum() > FOREIGN for crowd in crowds)

    def refuse_folders_of_people(self, folder: StrPath) -> None:
        people, cameras = (group_labels(labels, self.tracks) for labels in (self.people, self.cameras))
        commonest = [people[rows].bincount() for rows in filter(len, group_members(cameras))]
        distinct = len({int(counts.argmax()) for counts in commonest})
        if self.calibrated and distinct > 1 and sum(counts.max() for counts in commonest) >= ONE_PERSON * len(people):
            raise ValueError(
                f"Each folder of {folder} shows mostly one person, so they seem to be people's and not cameras'. "
                "Expected <camera>/[<track>/]<crops>, with many people in each camera."
            )


def _with_pairs(of_cameras: torch.Tensor, sightings: torch.Tensor, cameras: torch.Tensor) -> tuple[torch.Tensor, int]:
    """The cameras' nuisance and that between sightings of one person, and about how many such pairs there are."""
    nuisance = of_cameras
    for _ in range(ROUNDS):
        pairs, probabilities = likely_pairs(attenuated(sightings, *nuisance_axes(nuisance)), cameras)
        differences = sightings[pairs[:, 0]] - sightings[pairs[:, 1]]
        nuisance = torch.cat([of_cameras, pair_nuisance(differences, probabilities)])
    return nuisance, round(float(probabilities.sum()))


def _fit_norms(model: ReIDModel, site: SiteCrops, progress: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Leave the site's statistics in the model. Returns each camera's, and the crops' embeddings under those."""
    count, sightings = max(20, NORM_PIXELS // (model.input_size[0] * model.input_size[1])), site.sightings[site.tracks]

    def fit(rows: torch.Tensor, people: int) -> None:
        # Everybody's first crop before anybody's second, in an order that mixes the cameras.
        groups = sorted(filter(len, group_members(sightings[rows])), key=lambda group: hash((int(group[0]),)))
        order = [row for turn in zip_longest(*(rows[g].tolist() for g in groups)) for row in turn if row is not None]
        paths = [site.samples[row].path for row in order[: min(count, 3 * people)]]
        fit_norms(model, next(model.batches(paths, count)), trust_in(people))

    fit(torch.arange(len(sightings)), len(site.sighted_by))
    of_site, statistics, embeddings = read_statistics(model), [], torch.empty_like(site.embeddings)
    for camera, people in enumerate(site.headcounts.tolist()):
        rows = (site.cameras == camera).nonzero()[:, 0]
        if trust_in(people):
            fit(rows, people)
        statistics.append(read_statistics(model))
        embeddings[rows] = model.embed([site.samples[row].path for row in rows], progress=progress)
        write_statistics(model, of_site)
    return torch.stack(statistics), embeddings


def _move_threshold(model: Adapted, site: SiteCrops, by_camera: torch.Tensor, by_site: torch.Tensor) -> None:
    """Scale it by how far strangers have moved apart. A median is safe from the few matches that hide among them.

    They are measured without the pairs' map, which parts the people that it was fitted to more than it will others.
    """
    some, calibration = slice(None, None, 1 + len(by_camera) // MAX_CROPS), model.record.calibration
    people, cameras = site.people[some], site.cameras[some]
    distances = [torch.cdist(x[some], x[some]) for x in (site.embeddings, by_camera, by_site)]
    before, after, untold = (typical_distance(matrix, people, cameras) for matrix in distances)
    if not (before and after and untold):
        return
    if model.threshold is not None:
        # Where strangers were closer than on the calibration's cameras, the threshold was too lax to begin with.
        scaled = model.threshold * min(after, 2**0.5) / max(before, calibration.get("typical", 0))
        # Where all cameras are well corrected, it may go as far as the calibration's own did without their means.
        room = max(0, calibration.get("centred", 0) - scaled)
        model.threshold = scaled + trust_in(int(site.headcounts.min())) * room
    elif len(people.unique()) >= MIN_PEOPLE:
        scaled, calibration["slope"], *_ = calibrated(distances[1], people)
        model.threshold = scaled
    else:
        return
    calibration |= {"data": [], "without_camera": min(1, untold / after) * scaled / model.threshold}


def _sightings(tracks: torch.Tensor, loose: float, calibration: Mapping[str, Any]) -> torch.Tensor:
    """A person's number for each of one camera's tracks."""
    scale = 1.0
    # A strong cast draws strangers together. But if most pairs pass for one person, they may well be.
    if (median := float(F.pdist(F.normalize(tracks)).median())) > loose and len(tracks) >= MIN_PEOPLE:
        scale = min(1, median / (calibration.get("typical") or median))
    rule = Rule(scale * loose, scale * calibration.get("slope", 0))
    people = cluster(tracks, rule.cosine(names=MIN_PEOPLE))
    return cluster(tracks, rule.cosine(names=crowd)) if (crowd := len(people.unique())) > MIN_PEOPLE else people


def _median_within(means: torch.Tensor, cameras: torch.Tensor) -> float:
    return float(torch.cat([F.pdist(means[rows]) for rows in group_members(cameras)]).median().nan_to_num())


def _record(source: Record, site: SiteCrops, pairs: int, corrected: bool) -> Record:
    record = Record(source.name and f"{source.name.removesuffix('-adapted')}-adapted")
    record.inherit(source)
    counts = {"crops": len(site.samples), "tracks": len(tracks_of(site.samples)), "pairs": pairs}
    record.training = source.training | {
        "adaptation": counts | {"people": site.headcounts.tolist(), "corrected": corrected}
    }
    record.note_unlabelled([sample.path for sample in site.samples])
    return record
