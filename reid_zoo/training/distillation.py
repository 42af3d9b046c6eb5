"""Learning to embed as another model does."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.networks.backbone import Backbone
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.routes import routed

REMEMBERED = 8192
TEMPERATURE = 0.05
RIDGE = 300  # for features of unit variance
HEAD_LENGTH = 16  # of the head's outputs, at which its weights are of the usual size for an optimiser's steps


class Teacher:
    """A model that embeds views. It is no `nn.Module`, so that it is neither trained nor saved with its student."""

    def __init__(self, model: ReIDModel) -> None:
        if model.own_distance is not None:
            raise ValueError(f"{model.title} has a distance of its own, so its embeddings cannot teach.")
        self.model, self.dimensions = model, model.dimensions - model.marks_nobody
        with torch.no_grad():
            self.routes = model.routes()

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """RGB in [0, 255], (N, 3, H, W) of any size, to embeddings of unit length."""
        model, device = self.model, images.device
        with torch.autocast(device.type, enabled=device.type != "cpu" and torch.is_autocast_enabled(device.type)):
            shrinks = images.shape[2] > model.input_size[0]
            images = F.interpolate(images.float(), model.input_size, mode="bilinear", antialias=shrinks)
            with model.inference(), routed(self.routes):
                embeddings = model(images.to(model.pixel_mean.device))
        return F.normalize(embeddings[:, : self.dimensions].float()).to(device)


class Imitation(nn.Module):
    """How far a student's features are from a teacher's embeddings. With equally many, it takes over their space."""

    recent: torch.Tensor

    def __init__(self, features: int, embeddings: int) -> None:
        super().__init__()
        self.head = nn.Identity() if features == embeddings else nn.Linear(features, embeddings)
        self.register_buffer("recent", torch.zeros(REMEMBERED, embeddings))

    @torch.no_grad()
    def begin(self, features: torch.Tensor, targets: torch.Tensor) -> None:
        """Fit the head to some crops by ridge regression. A random one would first undo what the student knows."""
        self.recent.copy_(targets[torch.arange(REMEMBERED) % len(targets)])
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
        with torch.autocast(features.device.type, enabled=False):
            found = F.normalize(self.head(features.float()))
            student, teacher = ((side @ self.recent.T / TEMPERATURE).log_softmax(dim=1) for side in (found, targets))
        self.recent = torch.cat([targets, self.recent])[:REMEMBERED]
        ranking = F.kl_div(student, teacher, reduction="batchmean", log_target=True)
        return 1 - (found * targets).sum(dim=1).mean(), ranking


def lend_weights(lender: ZooModel, student: Backbone, chosen: Sequence[int] | None = None) -> list[int] | None:
    """Give the student the lender's weights, if it is the same network or has some `chosen` of that network's blocks.

    Returns None if it is neither, and otherwise the numbers that the student's blocks have in timm's network.
    """
    own = copy.deepcopy(getattr(lender, "backbone", None))
    if own is None or own.name != student.name:
        return None
    blocks, training = getattr(own.network, "blocks", ()), lender.record.training
    recipe = training.get("recipe", {}).get("model", {})
    numbers = list(training.get("blocks") or recipe.get("teacher_blocks") or range(len(blocks)))
    if student.depth is not None and student.depth < len(blocks):
        last = len(blocks) - 1
        # The last block gathers the embedding. A student without it starts far behind.
        chosen = chosen or np.linspace(0, last, student.depth).round().astype(int).tolist()
        if len(chosen) != student.depth or not all(0 <= number <= last for number in chosen):
            raise ValueError(f"teacher_blocks must be {student.depth} numbers from 0 to {last}; got {chosen}.")
        keep_blocks(own.network, chosen)
        numbers = [numbers[number] for number in chosen]
    given, wanted = ({name: t.shape for name, t in part.state_dict().items()} for part in (own, student))
    if given != wanted:
        return None
    student.load_state_dict(own.state_dict())
    return numbers


def keep_blocks(network: Any, numbers: Sequence[int]) -> None:
    network.blocks = nn.Sequential(*(network.blocks[number] for number in numbers))
