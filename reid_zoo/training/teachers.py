"""Models that embed a student's training views."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F

from reid_zoo.networks.config import identity_of
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.batching import on_each_core
from reid_zoo.runtime.routes import routed
from reid_zoo.zoo.loading import load_reid

CROPS_A_CORE = 8  # at a time, since the int8 loops use one core each


@dataclass(frozen=True)
class Teacher:
    """One of several teachers.

    Args:
        model: A name or a checkpoint. In Python it can also be a model.
        weight: How much its cosines count, relative to the other teachers' weights.
        mirror: Average its embeddings of each view and of the view's mirror image.
    """

    model: str | ReIDModel
    weight: float = 1.0
    mirror: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.weight < torch.inf:
            raise ValueError(f"A teacher's weight must be above 0, not {self.weight}.")


class LoadedTeacher:
    """A teacher that is ready to embed. It is no `nn.Module`, so it is neither trained nor saved with its student."""

    def __init__(self, teacher: Teacher, device: torch.device) -> None:
        model = teacher.model if isinstance(teacher.model, ReIDModel) else load_reid(teacher.model, device=device)
        if model.own_distance is not None:
            raise ValueError(f"{model.title} has a distance of its own, so its embeddings cannot teach.")
        self.model, self.weight, self.mirror = model, teacher.weight, teacher.mirror
        self.dimensions = model.dimensions - model.marks_nobody
        with torch.no_grad():
            self.routes = model.routes()

    def key(self) -> tuple[str, bool]:
        """Equal for teachers that embed alike."""
        return identity_of(self.model), self.mirror

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """RGB in [0, 255], (N, 3, H, W) of any size, to embeddings of unit length."""
        if not self.routes:
            return self._embedded(images)
        with self.model.inference():  # entered here too, or the threads would switch the model's mode under each other
            return torch.cat(list(on_each_core(self._embedded, images.split(CROPS_A_CORE))))

    def _embedded(self, images: torch.Tensor) -> torch.Tensor:
        model, device = self.model, images.device
        with torch.autocast(device.type, enabled=device.type != "cpu" and torch.is_autocast_enabled(device.type)):
            shrinks = images.shape[2] > model.input_size[0]
            images = F.interpolate(images.float(), model.input_size, mode="bilinear", antialias=shrinks)
            images = images.to(model.pixel_mean.device)
            with model.inference(), routed(self.routes):
                sides = [model(side) for side in ([images, images.flip(3)] if self.mirror else [images])]
        return F.normalize(F.normalize(torch.stack(sides)[..., : self.dimensions].float(), dim=2).sum(dim=0)).to(device)


def side_by_side(teachers: Sequence[LoadedTeacher], embeddings: Sequence[torch.Tensor]) -> torch.Tensor:
    """Each teacher's embeddings as one, of unit length, whose cosines are the weighted mean of theirs."""
    total = sum(teacher.weight for teacher in teachers)
    return torch.cat([(t.weight / total) ** 0.5 * rows for t, rows in zip(teachers, embeddings, strict=True)], dim=1)
