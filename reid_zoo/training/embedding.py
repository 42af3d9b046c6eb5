"""The options and parts that the deep re-identification methods share."""

from contextlib import nullcontext
from itertools import islice
from typing import Any

import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import nn

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.draws import seeded
from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.samples import Kind
from reid_zoo.networks.neck import NeckedModel
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.training.distillation import HEAD_FIT_CROPS, Distillation
from reid_zoo.training.gradient import GradientModule
from reid_zoo.training.identity import IdentityLosses
from reid_zoo.training.losses import Loss
from reid_zoo.training.migration import upgrade
from reid_zoo.training.projection import project_out_cameras
from reid_zoo.training.targets import cache_targets
from reid_zoo.training.teachers import Teacher
from reid_zoo.training.threshold import inherit_threshold
from reid_zoo.training.whitening import WINDOW_BATCHES, WithinPersonScatter
from reid_zoo.zoo.loading import load_reid


class EmbeddingModule(GradientModule):
    """Holds the identity losses, the teachers and the whitening. A subclass builds the model and joins the losses.

    Args:
        identity_weight: Of the classifier's loss; 0 leaves it out.
        label_smoothing: Share of the target spread over all people.
        triplet_weight: Of the batch-hard triplet loss; 0 leaves it out.
        triplet_margin: Its margin; by default the soft margin.
        proxy_weight: Of a ranking loss against every training person in every camera; 0 leaves it out.
        cal_weight: Of the clothes-based adversarial loss, which needs outfit labels; 0 leaves it out.
        cal_start: Share of the run after which that loss applies.
        extra_losses: Further terms of your own.
        whitening: How strongly a last linear map plays down what varies within a person; 0 leaves the map out.
        teacher: A model whose embedding of each augmented crop to imitate, or a list of several with their weights.
        teacher_weight: Of the cosine loss between student and teacher.
        ranking_weight: Of the difference in how student and teacher rank the last few thousand crops.
        teacher_emphasis: How strongly a last linear map stresses the features that predict a teacher of another size.
        teacher_views: Train on so many seeded views of each crop, whose targets are computed once and cached.
        student_augmentation: Further random changes that the teacher does not see, so the student learns to undo them.
        camera_projection: At the end, project the mean embedding of each training camera and set out of the embedding.
    """

    model: NeckedModel

    def __init__(
        self,
        model: NeckedModel,
        *,
        identity_weight: float = 1.0,
        label_smoothing: float = 0.1,
        triplet_weight: float = 1.0,
        triplet_margin: float | None = None,
        proxy_weight: float = 0.0,
        cal_weight: float = 0.0,
        cal_start: float = 25 / 60,
        extra_losses: list[Loss] | None = None,
        whitening: float = 0.0,
        teacher: str | ReIDModel | list[Teacher] | None = None,
        teacher_weight: float = 20.0,
        ranking_weight: float = 2.0,
        teacher_emphasis: float = 0.0,
        teacher_views: int | None = None,
        student_augmentation: Augmentation | None = None,
        camera_projection: bool = False,
        **kwargs: Any,
    ) -> None:
        if teacher_emphasis < 0 or (teacher_emphasis and whitening):
            raise ValueError("teacher_emphasis must be at least 0, and 0 with whitening: both set the last linear map.")
        if teacher_views is not None and (teacher_views < 1 or not teacher):
            raise ValueError("teacher_views must be at least 1, and needs a teacher.")
        super().__init__(model, **kwargs)
        self.identity = IdentityLosses(
            identity_weight,
            label_smoothing,
            triplet_weight,
            triplet_margin,
            proxy_weight,
            cal_weight,
            cal_start,
            extra_losses or (),
        )
        self.distillation = Distillation(teacher, teacher_weight, ranking_weight) if teacher else None
        self.whitening, self.teacher_emphasis, self.teacher_views = whitening, teacher_emphasis, teacher_views
        self.student_augmentation, self.camera_projection = student_augmentation, camera_projection
        whitened = self.whitened() if whitening > 0 else {}
        self.scatters = nn.ModuleDict({name: WithinPersonScatter(part.neck_width) for name, part in whitened.items()})

    @property
    def student(self) -> NeckedModel:
        """The part of the model whose neck follows the backbone."""
        return self.model

    def whitened(self) -> dict[str, NeckedModel]:
        """The parts of the model that whitening applies to, by the names under which `scatters` holds theirs."""
        return {"embedding": self.model}

    def view(self, batch: TrainBatch) -> TrainBatch:
        """The random changes that student and teachers both see."""
        return super().augmented(batch)

    def view_options(self) -> list[object]:
        """All that `view` depends on, besides the crops and their seeds."""
        return [self.model.input_size, {name: value for name, value in vars(self.augmentation).items() if value}]

    def kinds_used(self) -> set[Kind]:
        return {"labelled"} if self.distillation is None else {"labelled", "unlabelled"}

    def build_heads(self, people: int) -> None:
        self.identity.build(self.model.neck_width, self.data.labelled)
        if self.distillation is not None:
            self.distillation.build(self.student.neck_width, self.trainer.strategy.root_device)
            for teacher in self.distillation.teachers:
                self.model.record.note_teacher(teacher.model.title, teacher.model.record)

    def augmented(self, batch: TrainBatch) -> TrainBatch:
        batch, further = self._taught(batch), self.student_augmentation
        return batch if further is None else batch._replace(images=further(batch.images))

    def identity_losses(
        self, features: torch.Tensor, centred: torch.Tensor, batch: TrainBatch
    ) -> dict[str, torch.Tensor]:
        """The weighted terms for the labelled crops' features (N, D), as they enter the neck and as they leave it."""
        self.note_scatter("embedding", centred, batch)
        progress = self.global_step / self.trainer.estimated_stepping_batches
        return dict(self.identity(features, centred, batch, progress))

    def note_scatter(self, name: str, centred: torch.Tensor, batch: TrainBatch) -> None:
        if name in self.scatters:
            self.scatters[name](centred, batch.people)

    @torch.no_grad()
    def refresh(self) -> None:
        """Solve for what the model holds beside its trained weights, before it is scored or saved."""
        if self.trainer.state.fn != "fit":
            return
        maps: dict[NeckedModel, torch.Tensor | None] = {}
        # A short fine-tuning sees too little to improve on the map that it started with.
        if self.people and (self.start_from is None or self.global_step >= WINDOW_BATCHES):
            scatters: Any = self.scatters
            maps = {self.whitened()[name]: scatter.whitening(self.whitening) for name, scatter in scatters.items()}
        if self.distillation is not None and self.teacher_emphasis:
            maps[self.student] = self.distillation.imitation.emphasis(self.teacher_emphasis)
        for part, matrix in maps.items():
            if matrix is not None and part.linear_map is not None:
                part.linear_map.copy_(matrix)  # in place, because a checkpoint that is being saved holds this tensor

    def on_train_start(self) -> None:
        if self.distillation is not None:
            self._prepare(self.distillation)
        super().on_train_start()

    def on_validation_start(self) -> None:
        self.refresh()
        super().on_validation_start()

    def on_train_end(self) -> None:
        super().on_train_end()
        self.refresh()
        if self.camera_projection:
            project_out_cameras(self.student, self.data.parts)
        if self.start_from is not None and self.trainer.is_global_zero:
            inherit_threshold(self.model, load_reid(self.start_from, device=self.device), self.data)

    def on_save_checkpoint(self, state: dict[str, Any]) -> None:
        self.refresh()
        super().on_save_checkpoint(state)

    def on_load_checkpoint(self, state: dict[str, Any]) -> None:
        upgrade(state["state_dict"], self.distillation if self.trainer.state.fn == "fit" else None)
        super().on_load_checkpoint(state)

    def _seen(self, batch: TrainBatch) -> TrainBatch:
        with nullcontext() if batch.seeds is None or batch.donors is None else seeded(batch.seeds, batch.donors):
            return self.view(batch)

    def _taught(self, batch: TrainBatch) -> TrainBatch:
        batch = self._seen(batch)
        if self.distillation is None or batch.targets is not None:
            return batch
        return batch._replace(targets=self.distillation.targets(batch.images[batch.with_people]))

    @torch.no_grad()
    def _prepare(self, distillation: Distillation) -> None:
        loader: Any = self.trainer.train_dataloader

        def on_device(batch: TrainBatch) -> Any:
            return self.transfer_batch_to_device(batch, self.device, 0)

        def shown(batch: TrainBatch) -> torch.Tensor:
            if self.trainer.received_sigterm:  # Lightning would look only after the first step, perhaps in an hour
                raise SIGTERMException
            return self._seen(on_device(batch)).images

        if self.teacher_views is not None:
            cache_targets(
                loader, self.data.parts, distillation.teachers, self.teacher_views, shown, self.view_options()
            )
        if distillation.imitation.recent.any():  # the run is being resumed
            return
        features, targets = [], []
        for batch in islice(loader, HEAD_FIT_CROPS // len(next(iter(loader)).images) or 1):
            taught: Any = self._taught(on_device(batch))
            targets.append(taught.targets)
            if not self.global_step:
                with self.trainer.precision_plugin.forward_context():
                    pixels = self.model.normalise(taught.images[taught.with_people])
                    features.append(self.student.neck(self.backbone(pixels)).float())
        distillation.imitation.remember(torch.cat(targets))
        if features:
            distillation.imitation.fit_head(torch.cat(features), torch.cat(targets))
            for weight in distillation.parameters():
                weight.copy_(self.trainer.strategy.broadcast(weight.cpu()))


def needs_map(options: dict[str, Any]) -> bool:
    """Whether a model that is trained with these options of `EmbeddingModule` ends in a linear map."""
    return bool(options.get("whitening", 0) > 0 or options.get("teacher_emphasis") or options.get("camera_projection"))
