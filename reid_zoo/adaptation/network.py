"""A model with a correction for each camera of a site."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from reid_zoo.adaptation.norms import read_statistics, statistics_of, write_statistics
from reid_zoo.io.images import Size
from reid_zoo.networks.base import network_of
from reid_zoo.networks.config import held
from reid_zoo.networks.reid import ReIDModel


class Adapted(ReIDModel):
    """Another model with the site's statistics in its norm layers, then centred, with some directions played down.

    Each camera has statistics and a centre of its own.

    Args:
        base: That model, or its config.
        cameras: Their names.
        directions: How many are played down.
    """

    architecture = "adapted"
    centre: torch.Tensor
    axes: torch.Tensor
    cuts: torch.Tensor
    camera_statistics: torch.Tensor
    camera_centres: torch.Tensor

    def __init__(
        self,
        base: ReIDModel | Mapping[str, Any],
        cameras: Sequence[str],
        directions: int,
        input_size: Size,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__(input_size, mean, std)
        self.base = held(base)
        self.cameras, self.dimensions = list(cameras), self.base.dimensions
        self.marks_nobody = self.base.marks_nobody
        self.register_buffer("centre", torch.zeros(self.dimensions))
        self.register_buffer("axes", torch.zeros(self.dimensions, directions))
        self.register_buffer("cuts", torch.zeros(directions))
        self.register_buffer("camera_statistics", read_statistics(self.base).repeat(len(cameras), 1))
        self.register_buffer("camera_centres", torch.zeros(len(cameras), self.dimensions))
        self._views: dict[tuple[str, torch.device, torch.dtype], Adapted] = {}

    def arguments(self) -> dict[str, Any]:
        return {"base": network_of(self.base), "cameras": self.cameras, "directions": len(self.cuts)}

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.corrected(self.base.encode(pixels).float())

    def corrected(self, embeddings: torch.Tensor) -> torch.Tensor:
        """Its own embeddings (N, D), from those of `base`."""
        return attenuated(F.normalize(embeddings - self.centre), self.axes, self.cuts)

    def embed_text(self, texts: str | Sequence[str]) -> torch.Tensor:
        """The text map is that of `base`, so a text stresses again what the embeddings play down."""
        return attenuated(super().embed_text(texts), self.axes.cpu(), 1 - 1 / (1 - self.cuts.cpu()))

    def for_camera(self, camera: str | None) -> Adapted:
        if camera is None:
            return self
        if camera not in self.cameras:
            raise ValueError(f"The model knows no camera {camera!r}. It was adapted to: {', '.join(self.cameras)}.")
        key = camera, self.centre.device, self.precision
        if key not in self._views:
            self._views[key] = self._view(self.cameras.index(camera))
        view = self._views[key]
        view.threshold, view.record = self.threshold, self.record  # which `calibrate` may have replaced
        return view

    def _view(self, row: int) -> Adapted:
        """A model that knows only this camera. It shares all other weights."""
        own = {id(tensor) for tensor in statistics_of(self.base)}
        shared = {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers()) if id(tensor) not in own}
        view = copy.deepcopy(self, shared | {id(self._views): {}, id(self.text_map): self.text_map})
        write_statistics(view.base, self.camera_statistics[row])
        view.centre, view.cameras = self.camera_centres[row], []
        view.camera_statistics, view.camera_centres = self.camera_statistics[:0], self.camera_centres[:0]
        return view


def attenuated(vectors: torch.Tensor, axes: torch.Tensor, cuts: torch.Tensor) -> torch.Tensor:
    """Less the share `cuts` (k,) of what lies along each of `axes` (D, k), at unit length."""
    return F.normalize(vectors - (vectors @ axes * cuts) @ axes.T)
