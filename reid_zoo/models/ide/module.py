"""Training IDE, as published or with the additions of Luo et al.'s "Bag of Tricks" (2019)."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.images import Size
from reid_zoo.data.loaders import TrainBatch
from reid_zoo.models.backbone import Pooling
from reid_zoo.models.gradient import GradientModule
from reid_zoo.models.ide.network import IDE
from reid_zoo.models.losses import triplet_loss
from reid_zoo.models.optimization import Optimization
from reid_zoo.models.whitening import REMEMBERED_BATCHES, WithinPersonScatter


class IDEModule(GradientModule):
    """Trains a backbone to classify the training people.

    Args:
        backbone: Any CNN or vision transformer of timm, with the tag of its weights.
        input_size: Height and width.
        pooling: How positions become one vector. The token kinds need a transformer.
        last_stride: 1 doubles the resolution of a CNN's last stage.
        bn_neck: Put batch norm between the triplet loss's features and the embedding.
        mean: Of R, G and B in [0, 1]; by default the backbone's.
        std: Likewise.
        dropout: Before the classifier.
        label_smoothing: Share of the target spread over all people.
        triplet_weight: Of the batch-hard triplet loss; 0 leaves it out.
        triplet_margin: Its margin; by default the soft margin.
        whitening: How strongly a last linear map plays down what varies within a person; 0 leaves the map out.
        optimization: Optimiser, rates and schedule.
        augmentation: Random changes to the training images.
        pretrained: Begin with timm's weights for the backbone, downloaded on first use.
        start_from: Begin with a model of the zoo instead: a name, a checkpoint folder or a .ckpt.
    """

    model: IDE

    def __init__(
        self,
        backbone: str = "resnet50.tv_in1k",
        input_size: Size = (256, 128),
        pooling: Pooling = "avg",
        last_stride: Literal[1, 2] = 2,
        bn_neck: bool = True,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        dropout: float = 0.0,
        label_smoothing: float = 0.1,
        triplet_weight: float = 1.0,
        triplet_margin: float | None = None,
        whitening: float = 0.0,
        optimization: Optimization = Optimization(),
        augmentation: Augmentation = Augmentation(),
        pretrained: bool = True,
        start_from: str | None = None,
    ) -> None:
        model = IDE(backbone, input_size, pooling, last_stride, bn_neck, whitening > 0, mean, std)
        super().__init__(model, optimization, augmentation, pretrained, start_from)
        self.whitening = whitening
        self.variation = WithinPersonScatter(model.dimensions) if whitening > 0 else None
        self.dropout = nn.Dropout(dropout)
        self.label_smoothing, self.triplet_weight, self.triplet_margin = label_smoothing, triplet_weight, triplet_margin

    def build_heads(self, people: int) -> None:
        self.classifier = nn.Linear(self.model.dimensions, people, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        features = self.model.backbone(pixels)
        centred = self.model.neck(features)
        if self.variation is not None:
            self.variation.update(centred, batch.people)
        logits = self.classifier(self.dropout(centred))
        losses = {"identity": F.cross_entropy(logits, batch.people, label_smoothing=self.label_smoothing)}
        if self.triplet_weight:
            losses["triplet"] = self.triplet_weight * triplet_loss(features, batch.people, self.triplet_margin)
        return losses

    def on_validation_start(self) -> None:
        self._refresh_map()
        super().on_validation_start()

    def on_save_checkpoint(self, state: dict[str, Any]) -> None:
        self._refresh_map()
        super().on_save_checkpoint(state)

    def on_train_end(self) -> None:
        self._refresh_map()

    @torch.no_grad()
    def _refresh_map(self) -> None:
        if self.variation is None or self.model.linear_map is None or self.trainer.state.fn != "fit":
            return
        # A short fine-tuning sees too little to improve on the map that it started with.
        if self.start_from is None or self.global_step >= REMEMBERED_BATCHES:
            # In place, because a checkpoint that is being saved already holds this tensor.
            self.model.linear_map.copy_(self.variation.whitening(self.whitening))
