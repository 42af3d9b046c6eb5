"""Learning to embed as another model does."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.networks.reid import ReIDModel
from reid_zoo.training.teachers import LoadedTeacher, Teacher, side_by_side

MEMORY_SIZE = 8192
TEMPERATURE = 0.05
HEAD_FIT_CROPS = 2048  # to which the map from student to teacher is fitted before training
RIDGE = 300  # for features of unit variance
HEAD_LENGTH = 16  # of the head's outputs, at which its weights are of the usual size for an optimiser's steps


class Distillation(nn.Module):
    """The teachers, and the weighted losses by which a student imitates them. `EmbeddingModule` has the options."""

    def __init__(self, teacher: str | ReIDModel | Sequence[Teacher], weight: float, ranking_weight: float) -> None:
        super().__init__()
        self.given = [Teacher(teacher)] if isinstance(teacher, str | ReIDModel) else teacher
        self.weight, self.ranking_weight = weight, ranking_weight

    def build(self, features: int, device: torch.device) -> None:
        """Load the teachers, for a student with so many features."""
        self.teachers = [LoadedTeacher(teacher, device) for teacher in self.given]
        self.imitation = DistillationLoss(features, sum(teacher.dimensions for teacher in self.teachers))

    def targets(self, images: torch.Tensor) -> torch.Tensor:
        return side_by_side(self.teachers, [teacher(images) for teacher in self.teachers])

    def forward(self, features: torch.Tensor, targets: torch.Tensor) -> dict[str, torch.Tensor]:
        distance, ranking = self.imitation(features, targets)
        return {"teacher": self.weight * distance, "ranking": self.ranking_weight * ranking}


class DistillationLoss(nn.Module):
    """How far a student's features are from a teacher's embeddings. With equally many, it takes over their space."""

    recent: torch.Tensor

    def __init__(self, features: int, embeddings: int) -> None:
        super().__init__()
        self.head = nn.Identity() if features == embeddings else nn.Linear(features, embeddings)
        self.register_buffer("recent", torch.zeros(MEMORY_SIZE, embeddings))

    def remember(self, targets: torch.Tensor) -> None:
        self.recent.copy_(targets[torch.arange(MEMORY_SIZE) % len(targets)])

    @torch.no_grad()
    def fit_head(self, features: torch.Tensor, targets: torch.Tensor) -> None:
        """Initialise the head by ridge regression on some crops. A random one would undo what the student knows."""
        if isinstance(self.head, nn.Linear):
            scatter = features.T @ features + RIDGE * features.var() * torch.eye(features.shape[1]).to(features)
            self.head.weight.copy_(HEAD_LENGTH * torch.linalg.solve(scatter, features.T @ targets).T)
            self.head.bias.copy_(HEAD_LENGTH * targets.mean(dim=0) - self.head.weight @ features.mean(dim=0))

    def emphasis(self, strength: float) -> torch.Tensor | None:
        """(I + strength * H)^(1/2), where H is how much the head reads each direction, scaled to a mean of 1."""
        if not isinstance(self.head, nn.Linear):
            return None
        weight = self.head.weight.detach().cpu().double()
        gains, directions = torch.linalg.eigh(weight.T @ weight)
        return (directions * (1 + strength * gains / gains.mean()).sqrt() @ directions.T).float()

    def forward(self, features: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """One less their cosine, and how differently the two rank the teacher's recent embeddings."""
        # The batch replaces random rows, as a queue would have to be copied in every step. It does not rank itself.
        own = torch.randperm(MEMORY_SIZE, device=targets.device)[: len(targets)]
        self.recent[own] = targets[:MEMORY_SIZE]
        with torch.autocast(features.device.type, enabled=False):
            found = F.normalize(self.head(features.float()))
            cosines = ((side @ self.recent.T).index_fill(1, own, -1) for side in (found, targets))
            student, teacher = ((side / TEMPERATURE).log_softmax(dim=1) for side in cosines)
        ranking = F.kl_div(student, teacher, reduction="batchmean", log_target=True)
        return 1 - (found * targets).sum(dim=1).mean(), ranking
