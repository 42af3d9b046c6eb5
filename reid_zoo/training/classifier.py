"""The LightningModule of methods that learn by telling the training people apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.samples import class_numbers
from reid_zoo.networks.neck import NeckedModel
from reid_zoo.training.adversary import ClothesAdversary
from reid_zoo.training.gradient import GradientModule
from reid_zoo.training.losses import Loss, triplet_loss
from reid_zoo.training.optimization import Optimization
from reid_zoo.training.proxies import CameraProxies
from reid_zoo.training.whitening import REMEMBERED_BATCHES, WithinPersonScatter

CAL_START = 25 / 60


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The options of these names in `IDEModule`."""

    dropout: float = 0.0
    label_smoothing: float
    triplet_weight: float
    triplet_margin: float | None
    cal_weight: float
    cal_start: float
    whitening: float
    proxy_weight: float = 0.0
    identity_weight: float = 1.0
    extra_losses: Sequence[Loss] = ()


class ClassifierModule(GradientModule):
    """Identity, triplet and clothes-adversarial losses on a model's last features, and its whitening map."""

    model: NeckedModel

    def __init__(
        self,
        model: NeckedModel,
        objective: Objective,
        optimization: Optimization,
        augmentation: Augmentation,
        pretrained: bool,
        start_from: str | None,
    ) -> None:
        super().__init__(model, optimization, augmentation, pretrained, start_from)
        self.objective = objective
        self.variation = WithinPersonScatter(model.neck_width) if objective.whitening > 0 else None
        self.extra_losses = nn.ModuleList(objective.extra_losses)
        self.dropout = nn.Dropout(objective.dropout)
        self.adversary: ClothesAdversary | None = None
        self.proxies: CameraProxies | None = None

    def build_heads(self, people: int) -> None:
        wanted = people and self.objective.identity_weight
        self.classifier = identity_classifier(self.model.neck_width, people) if wanted else None
        for loss in self.objective.extra_losses:
            loss.build(self.model.neck_width, people)

    def whitened(self) -> list[tuple[NeckedModel, WithinPersonScatter | None]]:
        """The models whose linear maps are learnt, each with the scatter of its features."""
        return [(self.model, self.variation)]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and self.objective.cal_weight and self.adversary is None and self.people:
            outfits = sorted({(s.person, s.outfit) for s in self.data.labelled}, key=repr)
            if len(outfits) == self.people:
                raise ValueError(f"cal_weight needs people in several labelled outfits, and {self.data.name} has none.")
            owners = torch.tensor(class_numbers([person for person, _ in outfits]))
            self.adversary = ClothesAdversary(self.model.neck_width, owners)
        if stage == "fit" and self.objective.proxy_weight and self.proxies is None and self.people:
            self.proxies = CameraProxies(self.model.neck_width, self.data.labelled)

    def identity_losses(
        self, features: torch.Tensor, centred: torch.Tensor, batch: TrainBatch
    ) -> dict[str, torch.Tensor]:
        """The weighted terms for features (N, D) as they enter the neck and as they leave it."""
        objective = self.objective
        if self.variation is not None:
            self.variation.update(centred, batch.people)
        losses: dict[str, torch.Tensor] = {}
        if self.classifier is not None:
            losses["identity"] = objective.identity_weight * self.classification(self.classifier, centred, batch)
        if objective.triplet_weight:
            triplet = triplet_loss(features, batch.people, objective.triplet_margin)
            losses["triplet"] = objective.triplet_weight * triplet
        if self.proxies is not None:
            losses["proxy"] = objective.proxy_weight * self.proxies(centred, batch)
        if self.adversary is not None:
            losses["outfit"], adversarial = self.adversary(centred, batch.outfits)
            begun = self.global_step >= objective.cal_start * self.trainer.estimated_stepping_batches
            losses["cal"] = objective.cal_weight * begun * adversarial
        for loss in objective.extra_losses:
            name = type(loss).__name__
            losses[name] = losses.get(name, 0) + loss.weight * loss(centred, batch)
        return losses

    def classification(self, classifier: nn.Module, centred: torch.Tensor, batch: TrainBatch) -> torch.Tensor:
        logits = classifier(self.dropout(centred))
        return F.cross_entropy(logits, batch.people, label_smoothing=self.objective.label_smoothing)

    def on_validation_start(self) -> None:
        self.refresh()
        super().on_validation_start()

    def on_save_checkpoint(self, state: dict[str, Any]) -> None:
        self.refresh()
        super().on_save_checkpoint(state)

    def on_load_checkpoint(self, state: dict[str, Any]) -> None:
        super().on_load_checkpoint(state)
        if self.adversary is None and (owners := state["state_dict"].get("adversary.owners")) is not None:
            self.adversary = ClothesAdversary(self.model.neck_width, owners)
        if self.trainer.state.fn != "fit":  # only that builds these
            for name in state["state_dict"].keys() - self.state_dict().keys():
                if not name.startswith("model."):
                    del state["state_dict"][name]

    def on_train_end(self) -> None:
        super().on_train_end()
        self.refresh()

    @torch.no_grad()
    def refresh(self) -> None:
        """Solve for what the model holds beside its trained weights, before it is scored or saved."""
        # A short fine-tuning sees too little to improve on the map that it started with.
        brief = self.start_from is not None and self.global_step < REMEMBERED_BATCHES
        if self.trainer.state.fn != "fit" or not self.people or brief:
            return
        for model, variation in self.whitened():
            if variation is not None and model.linear_map is not None:
                # In place, because a checkpoint that is being saved already holds this tensor.
                model.linear_map.copy_(variation.whitening(self.objective.whitening))


def identity_classifier(dimensions: int, people: int) -> nn.Linear:
    classifier = nn.Linear(dimensions, people, bias=False)
    nn.init.normal_(classifier.weight, std=0.001)
    return classifier
