"""The LightningModule of methods that can also learn from a teacher, and so from crops without labels."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.samples import Kind
from reid_zoo.networks.neck import NeckedModel
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.training.classifier import ClassifierModule
from reid_zoo.training.distillation import Imitation, Teacher
from reid_zoo.zoo.loading import load_reid

FIRST_CROPS = 2048  # to which the map from student to teacher is fitted before training


@dataclass(frozen=True)
class Lessons:
    """The options of these names in `IDEModule`. In here, a teacher does not become part of the module."""

    teacher: str | ReIDModel | None
    teacher_weight: float
    ranking_weight: float
    student_augmentation: Augmentation | None
    teacher_emphasis: float

    def need_map(self, whitening: float) -> bool:
        """Whether the student ends in a linear map."""
        if self.teacher_emphasis < 0 or (self.teacher_emphasis and whitening):
            raise ValueError("teacher_emphasis must be at least 0, and 0 with whitening: both set the last linear map.")
        return whitening + self.teacher_emphasis > 0


class StudentModule(ClassifierModule):
    """Has the teacher of its `lessons`, if there is one, embed each augmented crop for `student` to imitate."""

    lessons: Lessons
    teacher: Teacher | None = None

    @property
    def student(self) -> NeckedModel:
        """The part of the model whose neck follows the backbone."""
        return self.model

    def kinds_used(self) -> set[Kind]:
        return {"labelled"} if self.lessons.teacher is None else {"labelled", "unlabelled"}

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and (given := self.lessons.teacher) is not None and self.teacher is None:
            device = self.trainer.strategy.root_device
            self.teacher = Teacher(given if isinstance(given, ReIDModel) else load_reid(given, device=device))
            self.imitation = Imitation(self.student.neck_width, self.teacher.dimensions)
            self.model.record.note_teacher(self.teacher.model.title, self.teacher.model.record)

    def on_train_start(self) -> None:
        if self.teacher is not None and self.global_step == 0:
            self._meet(self.teacher)
        super().on_train_start()

    def refresh(self) -> None:
        super().refresh()
        strength = self.lessons.teacher_emphasis
        emphasis = self.imitation.emphasis(strength) if self.teacher and strength else None
        if emphasis is not None and self.student.linear_map is not None:
            self.student.linear_map.copy_(emphasis)

    def augmented(self, batch: TrainBatch) -> TrainBatch:
        batch = super().augmented(batch)
        if self.teacher is not None:
            batch = batch._replace(targets=self.teacher(batch.images[: len(batch.images) - batch.nobody]))
        further = self.lessons.student_augmentation
        return batch if further is None else batch._replace(images=further(batch.images))

    def imitation_losses(self, centred: torch.Tensor, batch: TrainBatch) -> dict[str, torch.Tensor]:
        """The weighted terms for the features of the crops that show somebody, as they leave the student's neck."""
        if batch.targets is None:
            return {}
        distance, ranking = self.imitation(centred, batch.targets)
        return {"teacher": self.lessons.teacher_weight * distance, "ranking": self.lessons.ranking_weight * ranking}

    @torch.no_grad()
    def _meet(self, teacher: Teacher) -> None:
        loader: Any = self.trainer.train_dataloader
        features, targets = [], []
        for batch in islice(loader, FIRST_CROPS // len(next(iter(loader)).images) or 1):
            images = self.augmentation(batch.images[: len(batch.images) - batch.nobody].to(self.device))
            with self.trainer.precision_plugin.forward_context():
                features.append(self.student.neck(self.backbone(self.model.normalise(images))).float())
            targets.append(teacher(images))
        self.imitation.begin(torch.cat(features), torch.cat(targets))
        for weight in self.imitation.parameters():
            weight.copy_(self.trainer.strategy.broadcast(weight.cpu()))
