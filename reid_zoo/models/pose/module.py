"""Distilling the pose network from another estimator's labels."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torchmetrics import Metric

from reid_zoo.data.benchmarks.synthetic import Synthetic
from reid_zoo.data.body import Body
from reid_zoo.data.draws import uniform
from reid_zoo.data.keypoints import Keypoints, read_keypoints
from reid_zoo.data.loaders import ImageBatch, Needs, TrainBatch
from reid_zoo.data.samples import Protocol, paths_in
from reid_zoo.evaluation.metric import GatheredEmbeddings
from reid_zoo.io.images import Size
from reid_zoo.models.pose.network import Pose, positions, posture, yaw_bins
from reid_zoo.training.gradient import GradientModule

JOINT_SPREAD = 0.035  # of the target around a joint, where the crop's height is 2
YAW_CONCENTRATION = 12
EMPTY_EVERY = 16  # one crop in so many shows nobody
ASPECT = (0.5, 1.0)  # a step across a crop is half as long as one down it


class PoseModule(GradientModule):
    """Learns joints, yaw and mask from labels. Validation and test measure the agreement with those labels.

    Args:
        keypoints: A file of `reid-zoo keypoints`, or a folder of mmpose's JSON. `synthetic` brings its own.
        backbone: A CNN of timm, with the tag of its weights.
        input_size: Height and width.
    """

    model: Pose
    aspect: torch.Tensor

    def __init__(
        self,
        keypoints: str | None = None,
        backbone: str = "mobilenetv3_large_100.ra_in1k",
        input_size: Size = (128, 64),
        **kwargs: Any,
    ) -> None:
        super().__init__(Pose(backbone, input_size), **kwargs)
        self.keypoints = keypoints
        self.register_buffer("aspect", torch.tensor(ASPECT), persistent=False)

    def needs(self) -> Needs:
        body, estimator = self._labels([sample.path for sample in self.data.fitting.train])
        self.model.record.training["keypoints"] = estimator
        # Most people walk towards a camera, which must not make "front" the answer whenever the network is unsure.
        yaws = torch.cat([body.yaw[body.yaw.isfinite()], yaw_bins(body.yaw.device).rad2deg()])
        self.model.yaw_prior.copy_(_turns(torch.cat([yaws, -yaws])).mean(dim=0).log())
        return Needs(body.packed())

    def augmented(self, batch: TrainBatch) -> TrainBatch:
        batch = super().augmented(batch)
        batch.images[::EMPTY_EVERY] = _scenery(batch.images[::EMPTY_EVERY])
        return batch

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        assert batch.body is not None
        logits, (joints, confidence, yaw, mask) = self.model.logits(pixels), batch.body
        person = torch.arange(len(pixels), device=pixels.device) % EMPTY_EVERY != 0
        # A crop in which the teacher found nobody still shows somebody, so it teaches nothing.
        labelled = confidence.any(dim=1) | ~person
        confidence, mask = confidence * person[:, None], mask.where(person[:, None, None], 0)
        aspect, weights = self.aspect, confidence.sqrt()

        offsets = (positions(logits.joints) - joints[:, :, None]) * aspect
        places = (-offsets.square().sum(dim=3) / (2 * JOINT_SPREAD**2)).softmax(dim=2)
        return {
            "places": _weighted(_surprise(logits.joints.flatten(2), places), weights),
            "joints": 10 * _weighted(((self.model.decode(logits).joints - joints) * aspect).abs().sum(dim=2), weights),
            "confidence": _weighted(_binary_surprise(logits.confidence, confidence), labelled),
            "yaw": _weighted(_surprise(logits.yaw, _turns(yaw.nan_to_num())), person & yaw.isfinite()),
            "mask": 4 * _weighted(_binary_surprise(logits.mask, mask.nan_to_num()), mask[:, 0, 0].isfinite()),
        }

    def predict_step(self, batch: ImageBatch) -> tuple[torch.Tensor, torch.Tensor]:
        with self.exactly():
            return posture(self.model.locate(batch.images)), batch.rows

    def validation_step(self, batch: ImageBatch) -> None:
        with self.exactly():
            found = self.model.locate(batch.images)
        self.metric.update(torch.cat([found.joints.flatten(1), found.viewpoint[:, None]], dim=1), batch.rows)

    def metric_for(self, protocols: Sequence[Protocol]) -> Metric:
        paths = paths_in(protocols)
        return PoseMetric(paths, self._labels(paths).body)

    def _labels(self, paths: list[str]) -> Keypoints:
        if self.keypoints is not None:
            return read_keypoints(self.keypoints, paths)
        if isinstance(self.data, Synthetic):
            return Keypoints(self.data.bodies(paths), "the renderer")
        raise ValueError("Give --model.keypoints: the labels to learn from. `reid-zoo keypoints` writes them.")


class PoseMetric(GatheredEmbeddings):
    """Joint error and viewpoint accuracy against the `labels` of `paths`, from rows of 17 joints and a viewpoint."""

    def __init__(self, paths: Sequence[str], labels: Body) -> None:
        super().__init__(paths)
        self.labels = labels

    def compute(self) -> dict[str, torch.Tensor]:
        found = super().compute()
        labels, aspect = self.labels.to(found.device), found.new_tensor(ASPECT)
        errors = ((found[:, :-1].view_as(labels.joints) - labels.joints) * aspect / 2).norm(dim=2)
        return {
            "joint_error": _weighted(errors, labels.confidence),
            "viewpoint": _weighted((found[:, -1] == labels.viewpoint).float(), labels.yaw.isfinite()),
        }


def _scenery(images: torch.Tensor) -> torch.Tensor:
    """Crops of nobody: each image's left edge, mirrored across it, and at times faded to one shade or to black."""
    height, width = images.shape[2:]
    edge = images[..., : max(1, width // 10)]
    scenery = F.interpolate(torch.cat([edge, edge.flip(3)] * int(torch.randint(1, 5, ())), dim=3), (height, width))
    return torch.lerp(uniform(images, -100, 255).clamp(min=0), scenery, uniform(images, -0.5, 3).clamp(0, 1))


def _turns(yaw: torch.Tensor) -> torch.Tensor:
    """The target over `yaw_bins` for each angle."""
    return (YAW_CONCENTRATION * torch.cos(yaw_bins(yaw.device) - yaw.deg2rad()[:, None])).softmax(dim=1)


def _surprise(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return F.kl_div(logits.log_softmax(dim=-1), target, reduction="none").sum(dim=-1)


def _binary_surprise(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none").flatten(1).mean(dim=1)


def _weighted(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (values * weights).sum() / weights.float().sum().clamp(min=1e-6)
