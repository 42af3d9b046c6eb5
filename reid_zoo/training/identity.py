"""The losses by which a model learns to tell the training people apart."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.samples import Sample, class_numbers, people_in
from reid_zoo.training.adversary import ClothesAdversary
from reid_zoo.training.losses import Loss, triplet_loss
from reid_zoo.training.proxies import CameraProxies

MAIN = "embedding"


class IdentityLosses(nn.Module):
    """Classification, triplet, proxy, clothes-adversarial and the user's losses. `EmbeddingModule` has the options."""

    def __init__(
        self,
        weight: float,
        label_smoothing: float,
        triplet_weight: float,
        triplet_margin: float | None,
        proxy_weight: float,
        cal_weight: float,
        cal_start: float,
        extra_losses: Sequence[Loss],
    ) -> None:
        super().__init__()
        self.weight, self.label_smoothing = weight, label_smoothing
        self.triplet_weight, self.triplet_margin = triplet_weight, triplet_margin
        self.proxy_weight, self.cal_weight, self.cal_start = proxy_weight, cal_weight, cal_start
        # A saved optimiser knows its weights by their order, so these parts keep theirs.
        self.extra_losses, self.classifiers = nn.ModuleList(extra_losses), nn.ModuleDict()
        self.dropout = nn.Dropout(0.0)
        self.adversary: ClothesAdversary | None = None
        self.proxies: CameraProxies | None = None

    def build(self, dimensions: int, samples: Sequence[Sample]) -> None:
        """Create the losses' layers, for features of this size and these labelled samples."""
        people = len(people_in(samples))
        if people and self.weight:
            self.add_classifier(MAIN, dimensions, people)
        for loss in self.extra_losses:
            loss.build(dimensions, people)  # type: ignore[operator]
        if people and self.cal_weight:
            outfits = sorted({(sample.person, sample.outfit) for sample in samples}, key=repr)
            if len(outfits) == people:
                raise ValueError("cal_weight needs people in several labelled outfits, and the data has none.")
            self.adversary = ClothesAdversary(dimensions, torch.tensor(class_numbers([p for p, _ in outfits])))
        if people and self.proxy_weight:
            self.proxies = CameraProxies(dimensions, samples)

    def add_classifier(self, name: str, dimensions: int, people: int) -> None:
        self.classifiers[name] = classifier = nn.Linear(dimensions, people, bias=False)
        nn.init.normal_(classifier.weight, std=0.001)

    def classification(self, name: str, features: torch.Tensor, batch: TrainBatch) -> torch.Tensor:
        logits = self.classifiers[name](self.dropout(features))
        return F.cross_entropy(logits, batch.people, label_smoothing=self.label_smoothing)

    def forward(
        self, features: torch.Tensor, centred: torch.Tensor, batch: TrainBatch, progress: float
    ) -> dict[str, torch.Tensor]:
        """The weighted terms for features (N, D) as they enter the neck and leave it, at a share of the run."""
        losses: dict[str, torch.Tensor] = {}
        if MAIN in self.classifiers:
            losses["identity"] = self.weight * self.classification(MAIN, centred, batch)
        if self.triplet_weight:
            losses["triplet"] = self.triplet_weight * triplet_loss(features, batch.people, self.triplet_margin)
        if self.proxies is not None:
            losses["proxy"] = self.proxy_weight * self.proxies(centred, batch)
        if self.adversary is not None:
            losses["outfit"], adversarial = self.adversary(centred, batch.outfits)
            losses["cal"] = self.cal_weight * (progress >= self.cal_start) * adversarial
        for loss in self.extra_losses:
            name = type(loss).__name__
            losses[name] = losses.get(name, 0) + loss.weight * loss(centred, batch)
        return losses
