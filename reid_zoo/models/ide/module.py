"""Training IDE, as published or with the additions of Luo et al.'s "Bag of Tricks" (2019)."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.images import Size
from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.samples import Kind
from reid_zoo.models.ide.network import IDE
from reid_zoo.networks.backbone import Backbone, Pooling
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.storage import checkpoint
from reid_zoo.training.classifier import CAL_START, Objective
from reid_zoo.training.distillation import keep_blocks, lend_weights
from reid_zoo.training.losses import Loss
from reid_zoo.training.optimization import Optimization
from reid_zoo.training.student import Lessons, StudentModule
from reid_zoo.zoo.loading import locate

NOBODY_WEIGHT = 0.25  # to overlook a person is the worse mistake


class IDEModule(StudentModule):
    """Trains a backbone to classify the training people, to imitate a teacher, or both.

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
        teacher: A model whose embedding of each augmented crop to imitate. With the same backbone, it gives the first
            weights too.
        teacher_weight: Of one less the cosine between the two.
        teacher_blocks: Which blocks of the teacher or of `start_from` a student with a smaller `depth` begins with; by
            default, evenly spaced ones.
        ranking_weight: Of the difference in how student and teacher rank the last few thousand crops.
        student_augmentation: Further random changes that the teacher does not see, so the student learns to undo them.
        identity_weight: Of the classifier's loss; 0 leaves it out.
        marks_nobody: End each embedding with the chance that the crop shows no person, as learnt from `nobody` data.
            By default, if `start_from` does.
        extra_losses: Further terms of your own.
        teacher_emphasis: How strongly a last linear map stresses the features that predict a teacher of another size.
    """

    model: IDE
    knows_nobody = False  # whether `start_from` has learnt to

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
        teacher: str | ReIDModel | None = None,
        teacher_weight: float = 20.0,
        teacher_blocks: Sequence[int] | None = None,
        ranking_weight: float = 2.0,
        student_augmentation: Augmentation | None = None,
        identity_weight: float = 1.0,
        marks_nobody: bool | None = None,
        extra_losses: list[Loss] | None = None,
        teacher_emphasis: float = 0.0,
    ) -> None:
        self.lessons = Lessons(teacher, teacher_weight, ranking_weight, student_augmentation, teacher_emphasis)
        mapped = self.lessons.need_map(whitening)
        if marks_nobody is None:
            marks_nobody = start_from is not None and _marks_nobody(start_from)
        model = IDE(backbone, input_size, pooling, last_stride, bn_neck, mapped, mean, std, mirror, depth, marks_nobody)
        objective = Objective(
            dropout=dropout,
            proxy_weight=proxy_weight,
            identity_weight=identity_weight,
            label_smoothing=label_smoothing,
            triplet_weight=triplet_weight,
            triplet_margin=triplet_margin,
            cal_weight=cal_weight,
            cal_start=cal_start,
            whitening=whitening,
            extra_losses=extra_losses or (),
        )
        self.teacher_blocks = teacher_blocks
        super().__init__(model, objective, optimization, augmentation, pretrained, start_from)

    def begin_with(self, start: ZooModel, source: str) -> None:
        if (numbers := take_over(self.model, start, self.teacher_blocks)) is None:
            super().begin_with(start, source)
        self._note_blocks(numbers)
        self.knows_nobody = getattr(start, "marks_nobody", False)

    def kinds_used(self) -> set[Kind]:
        return super().kinds_used() | ({"nobody"} if self.model.marks_nobody else set())

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage != "fit":
            return
        kinds = {part.kind for part in self.data.parts}
        if self.model.marks_nobody:
            if "nobody" not in kinds and not self.knows_nobody:
                raise ValueError("marks_nobody needs a nobody set in the data, or a start_from that has learnt it.")
            self.model.nobody.requires_grad_("nobody" in kinds)
        if kinds == {"nobody"}:
            raise ValueError("The data shows nobody. Mix it with crops of people.")

    def initialise(self) -> None:
        numbers = None if self.teacher is None else lend_weights(self.teacher.model, self.backbone, self.teacher_blocks)
        if numbers is None:
            super().initialise()
        self._note_blocks(numbers)

    def timm_network(self) -> torch.nn.Module:
        if (numbers := self.model.record.training.get("blocks")) is None:
            return super().timm_network()
        network: torch.nn.Module = Backbone(self.backbone.name, self.backbone.input_size).pretrained()
        keep_blocks(network, numbers)
        return network

    def losses(self, pixels: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        features, labelled = self.model.backbone(pixels), batch.labelled()
        people, known = len(pixels) - batch.nobody, len(labelled.images)
        centred = self.model.neck(features[:people])
        losses = self.identity_losses(features[:known], centred[:known], labelled) if known else {}
        losses |= self.imitation_losses(centred, batch)
        if batch.nobody:
            logits = self.model.nobody(features)[:, 0].float()
            losses["nobody"] = F.softplus(logits[:people]).mean() + NOBODY_WEIGHT * F.softplus(-logits[people:]).mean()
        return losses

    def _note_blocks(self, numbers: list[int] | None) -> None:
        if numbers is not None and self.backbone.depth is not None:
            self.model.record.training["blocks"] = numbers


def take_over(model: IDE, start: ZooModel, chosen: Sequence[int] | None = None) -> list[int] | None:
    """As `lend_weights`, from an IDE model that reads crops alike. Its last layers come too, where both have them."""

    def reading(one: IDE) -> object:
        return one.preprocessing, one.backbone.pooling, one.backbone.last_stride

    if not isinstance(start, IDE) or reading(start) != reading(model):
        return None
    if (numbers := lend_weights(start, model.backbone, chosen)) is not None:
        ends = {name: t for name, t in start.state_dict().items() if not name.startswith("backbone.")}
        model.load_state_dict(ends, strict=False)
    return numbers


def _marks_nobody(source: str) -> bool:
    return bool(checkpoint.read(locate(source)).config["arguments"].get("marks_nobody"))
