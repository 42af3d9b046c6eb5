"""Learning a metric over any model's features."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F

from reid_zoo.data.module import run_seed
from reid_zoo.data.samples import Sample, numbered, paths_in, with_sightings
from reid_zoo.metric_learning.codebook import Mixture
from reid_zoo.metric_learning.kissme import kissme
from reid_zoo.metric_learning.label_free import Negatives, Pairs, distant_pairs, track_scatters, with_camera_offsets
from reid_zoo.metric_learning.linear import (
    ROWS_AT_ONCE,
    group_labels,
    group_means,
    group_members,
    labelled_scatters,
    principal_axes,
)
from reid_zoo.metric_learning.xqda import xqda
from reid_zoo.models.metric.network import LearntMetric
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.config import build
from reid_zoo.networks.modes import ModeModel, layout_of
from reid_zoo.storage.checkpoint import LIGHTNING_KEY, checked_config
from reid_zoo.training.one_pass import OnePassModule
from reid_zoo.zoo.loading import load_reid


class MetricModule(OnePassModule):
    """Collects the features of the training images, and solves once.

    Args:
        features: A model of the zoo, such as lomo, mcm or ide-market1501, or a checkpoint. It stays as it is.
        learner: "xqda", "xqda-svd" (as its authors' code), "kissme", or "label-free" KISSME, which needs tracks.
        components: Principal axes to keep of each channel. By default all that the data spans; KISSME needs few.
        regularisation: Added to the variances: as it is for XQDA, as a share of their mean for KISSME.
        track_means: With labels, learn from each track's mean instead of from single frames.
        negatives: Label-free: take the "farthest" tracks, or ones "sampled" by how far beyond the mode they are.
        negatives_per_track: How many.
        camera_offsets: Label-free: count how the cameras' means differ as variation within a person. Not in the paper.
        mixture: First replace each frame by the mean of its likeliest Gaussian.
        start_from: A fitted metric, to test it.
    """

    model: LearntMetric

    def __init__(
        self,
        features: str = "lomo",
        learner: Literal["xqda", "xqda-svd", "kissme", "label-free"] = "xqda",
        components: int | None = None,
        regularisation: float = 1e-3,
        track_means: bool = False,
        negatives: Negatives = "farthest",
        negatives_per_track: int = 20,
        camera_offsets: bool = True,
        mixture: Mixture | None = None,
        start_from: str | None = None,
    ) -> None:
        if regularisation <= 0 or negatives_per_track < 1 or (components is not None and components < 1):
            raise ValueError("regularisation, components and negatives_per_track must be above 0.")
        base = load_reid(features, device="cpu", precision="float32")
        if base.own_distance and (mixture or not isinstance(base, ModeModel)):
            raise ValueError(f"{features} has a distance of its own, so it cannot be used in this way.")
        model = LearntMetric.over(base)
        model.record.inherit(base.record)
        super().__init__(model, start_from)
        self.learner, self.components, self.regularisation = learner, components, regularisation
        self.track_means, self.mixture = track_means, mixture
        self.negatives, self.negatives_per_track = negatives, negatives_per_track
        self.camera_offsets = camera_offsets
        self.pairs: Pairs | None = None  # those that the label-free learner chose

    @property
    def transductive(self) -> bool:
        return self.mixture is not None and self.mixture.transductive

    def begin_with(self, start: ZooModel, source: str) -> None:
        if not isinstance(start, LearntMetric):
            raise ValueError(f"{source} is no learnt metric. To learn one over it, give it as the features.")
        self.model = start

    def on_load_checkpoint(self, state: dict[str, Any]) -> None:
        # The data decided the size of the map.
        self.begin_with(build(checked_config(state.get(LIGHTNING_KEY), "The checkpoint")), "The checkpoint")
        super().on_load_checkpoint(state)

    def paths(self) -> list[str]:
        unlabelled = paths_in(self.data.current.protocols) if self.transductive else []
        return [sample.path for sample in self.data.fitting.train] + unlabelled

    def collect(self, images: torch.Tensor) -> torch.Tensor:
        return self.model.frames(self.model.normalise(images))

    def conclude(self, collected: torch.Tensor) -> None:
        samples, record = self.data.fitting.train, self.model.record
        self.model = self.solve(collected, samples).to(self.device)
        self.model.record = record
        record.scores, record.calibration = [], {}  # those of `start_from`
        record.note_unlabelled(self.paths()[len(samples) :])

    def solve(self, frames: torch.Tensor, samples: Sequence[Sample]) -> LearntMetric:
        """A new model from the features of `samples`, after which `frames` may hold unlabelled ones for the mixture."""
        features, codebook = self.model.features, self.mixture.fit(frames, run_seed()) if self.mixture else None
        frames = frames[: len(samples)]
        vectors = frames if codebook is None else torch.cat([codebook(block) for block in frames.split(ROWS_AT_ONCE)])
        channels = [vectors] if codebook else list(vectors.split(layout_of(features)[0], dim=1))
        # A track is a run of frames that a tracker has joined. Without tracks, each image is one.
        tracks = _numbers([s._replace(path="") if s.track else s for s in samples])
        if self.learner == "label-free":
            maps = self._label_free(frames, channels, tracks, _numbers([s.camera for s in samples]))
        else:
            maps = [self._supervised(channel, with_sightings(samples), tracks) for channel in channels]
        model = LearntMetric.over(features, max(part.shape[1] for part in maps), codebook)
        model.origin = vectors.mean(dim=0)
        model.linear_map = torch.cat([F.pad(part, (0, model.channels[0] - part.shape[1])) for part in maps])
        return model.eval()

    def _supervised(self, vectors: torch.Tensor, samples: Sequence[Sample], tracks: torch.Tensor) -> torch.Tensor:
        people, cameras = _numbers([s.person for s in samples]), _numbers([s.camera for s in samples])
        if self.track_means:
            vectors = group_means(vectors, tracks)
            people = group_labels(people, tracks)
            cameras = group_labels(cameras, tracks)
        axes = principal_axes(vectors, self.components)
        scatters = labelled_scatters(vectors @ axes, people, cameras)
        if self.learner == "kissme":
            return axes @ kissme(scatters, self.regularisation).float()
        return axes @ xqda(scatters, self.regularisation, svd=self.learner == "xqda-svd").float()

    def _label_free(
        self, frames: torch.Tensor, channels: list[torch.Tensor], tracks: torch.Tensor, cameras: torch.Tensor
    ) -> list[torch.Tensor]:
        features = self.model.features
        pooled = torch.stack([features.pool(frames[rows]) for rows in group_members(tracks)])
        distances = features.distance(pooled, pooled)
        sides = group_labels(cameras if cameras.any() else tracks, tracks)  # with one camera, any two may pair
        self.pairs = pairs = distant_pairs(distances, sides, self.negatives_per_track, self.negatives, run_seed())
        maps = []
        for vectors in channels:
            axes = principal_axes(vectors, self.components)
            reduced = vectors @ axes
            scatters = track_scatters(reduced, tracks, pairs.tracks)
            if self.camera_offsets:
                scatters = with_camera_offsets(scatters, reduced, cameras)
            maps.append(axes @ kissme(scatters, self.regularisation).float())
        return maps


def _numbers(labels: list[Any]) -> torch.Tensor:
    """In order of appearance, so that what a label says plays no part."""
    return torch.tensor(numbered(labels))
