"""Training IDE, as published or with the additions of Luo et al.'s "Bag of Tricks" (2019)."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.images import Size
from reid_zoo.data.loaders import TrainBatch, TrainLoader
from reid_zoo.models.backbone import Pooling
from reid_zoo.models.classifier import CAL_START, ClassifierModule, Objective
from reid_zoo.models.distillation import Teacher
from reid_zoo.models.ide.network import IDE
from reid_zoo.models.optimization import Optimization


class IDEModule(ClassifierModule):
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
        cal_weight: Of the clothes-based adversarial loss, which needs outfit labels; 0 leaves it out.
        cal_start: Share of the run after which that loss applies.
        mirror: Embed each crop together with its mirror image, which takes twice as long.
        proxy_weight: Of a ranking loss against every training person in every camera; 0 leaves it out.
        depth: Keep only so many of a vision transformer's first blocks.
        teacher: A model of the zoo whose embeddings to imitate. With the same backbone, it gives the first weights too.
        teacher_weight: Of that loss.
        teacher_blocks: Which of its blocks a student with a `depth` begins with; by default, evenly spaced ones.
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
        cal_weight: float = 0.0,
        cal_start: float = CAL_START,
        mirror: bool = False,
        proxy_weight: float = 0.0,
        depth: int | None = None,
        teacher: str | None = None,
        teacher_weight: float = 20.0,
        teacher_blocks: Sequence[int] | None = None,
    ) -> None:
        model = IDE(backbone, input_size, pooling, last_stride, bn_neck, whitening > 0, mean, std, mirror, depth)
        objective = Objective(
            dropout, label_smoothing, triplet_weight, triplet_margin, cal_weight, cal_start, whitening, proxy_weight
        )
        super().__init__(model, objective, optimization, augmentation, pretrained, start_from)
        self.teacher_name, self.teacher_weight, self.teacher_blocks = teacher, teacher_weight, teacher_blocks
        self.teacher: Teacher | None = None

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.teacher_name is not None and self.teacher is None:
            self.teacher = Teacher(self.teacher_name, self.trainer.strategy.root_device)
            self.to_teacher = self.teacher.head(self.model.dimensions)
            self.learn_from(self.teacher.model)

    def initialise(self) -> None:
        if self.teacher is None or not self.teacher.lend_weights(self.backbone, self.teacher_blocks):
            super().initialise()

    def training_batches(self) -> TrainLoader:
        if self.teacher is not None:
            self.targets = self.teacher.embeddings(self.data.fitting.train, self.data.cache_owner).to(self.device)
        return self.data.identity_batches()

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        features = self.model.backbone(pixels)
        centred = self.model.neck(features)
        losses = self.identity_losses(features, centred, batch)
        if self.teacher is not None:
            cosines = F.cosine_similarity(self.to_teacher(centred).float(), self.targets[batch.rows].float())
            losses["teacher"] = self.teacher_weight * (1 - cosines.mean())
        return losses
