"""Training the detector on whole pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torchmetrics import Metric

from reid_zoo.data.augment import GREY
from reid_zoo.data.benchmarks.pictures import Pictures, labels_of
from reid_zoo.data.draws import chance, uniform
from reid_zoo.data.loaders import ImageBatch, Needs, TrainBatch
from reid_zoo.data.samples import Kind, Protocol, paths_in
from reid_zoo.evaluation.detection import SURE, detection_scores
from reid_zoo.evaluation.metric import GatheredEmbeddings
from reid_zoo.io.detections import Detections
from reid_zoo.io.images import Size
from reid_zoo.models.detector.losses import detection_losses
from reid_zoo.models.detector.network import OVERLAP, Detector
from reid_zoo.training.gradient import GradientModule

LARGEST_TILT = 40  # degrees
VISIBLE, SMALLEST = 0.4, 16  # the share of a box within the picture, and its pixels, below which it teaches nothing
SCORED = 200  # of each validation picture's best anchors


class DetectorModule(GradientModule):
    """Learns from `Pictures`. Validation and test give the best F1 and the AP at an overlap of 0.5.

    Args:
        input_size: Height and width, to which every training picture is resized.
        tilt: Chance of turning a picture by up to 40 degrees.
        quarter_turn: Chance of turning it by 90, 180 or 270.
    """

    model: Detector

    def __init__(
        self, input_size: Size = (352, 352), tilt: float = 0.0, quarter_turn: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(Detector(input_size), **kwargs)
        self.tilt, self.quarter_turn = tilt, quarter_turn

    def kinds_used(self) -> set[Kind]:
        return {"unlabelled"}

    def setup(self, stage: str) -> None:
        if not all(isinstance(part, Pictures) for part in self.data.parts):
            raise ValueError("The detector learns from whole pictures with boxes. Give --data pictures.")
        super().setup(stage)

    def needs(self) -> Needs:
        labels = labels_of([sample.path for sample in self.data.fitting.train])
        self.labels = [torch.from_numpy(np.c_[own.boxes, own.scores]).float() for own in labels]
        return Needs()

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.start_from is not None:
            self.backbone.eval()  # its statistics are of more cameras than any one set of pictures has

    def augmented(self, batch: TrainBatch) -> TrainBatch:
        images = F.pad(batch.images[..., 1:-1, 1:-1].float(), (1, 1, 1, 1), value=GREY)  # which then fills the outside
        degrees = chance(images, self.tilt) * uniform(images, -LARGEST_TILT, LARGEST_TILT)
        angle = (degrees + chance(images, self.quarter_turn) * 90 * uniform(images, 1, 4).floor()).deg2rad().flatten()
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
        labels = pad_sequence([torch.zeros(1, 5), *(self.labels[row] for row in batch.rows.tolist())], True)[1:]
        with self.exactly():
            geometry = self.augmentation.draw_geometry(images)
            geometry = torch.cat([geometry[..., :2] @ turn, geometry[..., 2:]], dim=2)
            labels = _warped(labels.to(images.device), geometry, self.model.input_size)
        return batch._replace(images=self.augmentation(images, geometry), targets=labels)

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        assert batch.targets is not None
        return detection_losses(*self.model.predict(pixels), batch.targets)

    def predict_step(self, batch: ImageBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """Each picture's best anchors in one row, as boxes in shares of its sides, and scores."""
        with self.exactly():
            boxes, scores = self.model(batch.images)
        shares = (boxes / boxes.new_tensor(self.model.input_size[::-1] * 2)).clamp(0, 1)
        best = scores.topk(min(SCORED, scores.shape[1])).indices[..., None].expand(-1, -1, 5)
        return torch.cat([shares, scores[..., None]], dim=2).gather(1, best).flatten(1), batch.rows

    def metric_for(self, protocols: Sequence[Protocol]) -> Metric:
        return DetectionMetric(paths_in(protocols))


class DetectionMetric(GatheredEmbeddings):
    """The best F1 and the AP, from the rows of `DetectorModule.predict_step`."""

    def compute(self) -> dict[str, torch.Tensor]:
        rows = super().compute()
        found = (Detections.of(own[:, :4], own[:, 4]) for own in rows.unflatten(1, (-1, 5)).cpu().numpy())
        scores = detection_scores(zip((own.suppressed(OVERLAP) for own in found), labels_of(self.paths), strict=True))
        return {name: rows.new_tensor(score) for name, score in scores.items()}


def _warped(labels: torch.Tensor, geometry: torch.Tensor, size: Size) -> torch.Tensor:
    """Labels (N, M, 5) in shares, to pixels of the warped pictures. A turned box is that of the ellipse within it."""
    inverse = torch.linalg.inv(geometry[..., :2]).mT
    centres = (labels[..., :2] + labels[..., 2:4] - 1 - geometry[:, None, :, 2]) @ inverse
    halves = ((labels[..., 2:4] - labels[..., :2]).square() @ inverse.square()).sqrt()
    shown = torch.cat([centres - halves, centres + halves], dim=2).clamp(-1, 1)
    visible = (shown[..., 2:] - shown[..., :2]).prod(dim=2) > VISIBLE * (2 * halves).prod(dim=2)
    boxes = (shown + 1) / 2 * shown.new_tensor(size[::-1] * 2)
    clear = visible & ((boxes[..., 2:] - boxes[..., :2]).amax(dim=2) > SMALLEST)
    return torch.cat([boxes, labels[..., 4:].where(clear[..., None], labels[..., 4:].clamp(max=SURE / 2))], dim=2)
