"""Other people's networks as models of the zoo."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.files import StrPath
from reid_zoo.io.images import Colour, Size, require_colour
from reid_zoo.networks.base import IMAGENET_MEAN, IMAGENET_STD
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.engines import ENGINES, Engine, Onnx, engine_for, first_output
from reid_zoo.runtime.hardware import choose_device

UNKNOWN_TERMS = "Its makers' terms apply. Its training data is not recorded."


class Wrapped(ReIDModel):
    """Feeds a foreign network as it expects, and scales its first output to unit length.

    Args:
        network: A torch module, or the `arguments` of an engine.
        color: The order of the channels that it takes, in which `mean` and `std` are given too.
        dimensions: Of its output; by default found by running it.
    """

    architecture = "wrapped"
    follows_routes = False  # its network is called as it is

    def __init__(
        self,
        network: nn.Module | Mapping[str, Any],
        color: Colour,
        input_size: Size,
        mean: Sequence[float],
        std: Sequence[float],
        dimensions: int | None = None,
    ) -> None:
        require_colour(color)
        super().__init__(input_size, mean, std)
        self.network = network if isinstance(network, nn.Module) else ENGINES[network["engine"]].blank(network["sizes"])
        self.color = color
        if color == "bgr":  # `normalise` is given RGB, like every model's
            self.pixel_mean, self.pixel_std = self.pixel_mean.flip(0), self.pixel_std.flip(0)
        self.to(next(self.network.parameters(), self.pixel_mean).device)
        self.dimensions = dimensions or self._output_size()

    def arguments(self) -> dict[str, Any]:
        network = self.network.arguments() if isinstance(self.network, Engine) else type(self.network).__name__
        return {"network": network, "color": self.color, "dimensions": self.dimensions}

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self.network((pixels.flip(1) if self.color == "bgr" else pixels).contiguous())
        return F.normalize(first_output(output).flatten(1).float())

    def stand_ins(self) -> dict[nn.Module, nn.Module]:
        """A checkpoint holds no code, so a torch module goes into it as ONNX."""
        if isinstance(self.network, Engine):
            return {}
        with self.inference():
            return {self.network: Onnx.traced(self.network, self._noise())}

    def _noise(self) -> torch.Tensor:
        images = torch.rand(2, 3, *self.input_size, generator=torch.Generator().manual_seed(0))
        return self.normalise(255 * images.to(self.pixel_mean.device))

    def _output_size(self) -> int:
        try:
            with self.inference():
                found = self.encode(self._noise())
        except (RuntimeError, TypeError, LookupError, AttributeError, AssertionError) as error:
            raise ValueError(f"The network fails on a batch of shape {(2, 3, *self.input_size)}: {error}") from error
        if len(found) != 2 or not found.isfinite().all():
            raise ValueError("The network must give one row of finite numbers for each crop.")
        return found.shape[1]


def wrap(
    network: nn.Module | StrPath,
    input_size: Size = (256, 128),
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    color: Colour = "rgb",
    name: str | None = None,
    *,
    terms: str = UNKNOWN_TERMS,
    device: str | torch.device | None = None,
) -> Wrapped:
    """Anybody's re-identification network as a model of the zoo.

    Args:
        network: A torch module, an .onnx file or an OpenVINO .xml. It takes (N, 3, H, W) and gives (N, D).
        input_size: Height and width.
        mean: For pixels in [0, 1], in the network's own channel order.
        std: Likewise. A network that takes 0 to 255 has a mean of 0 and a std of 1/255.
        color: That order, "rgb" or "bgr".
        name: By default that of the file or the class.
        terms: Its licence and what is known of its training data, for its card and those of its students.
        device: By default a module stays where it is. Files run on the CPU.
    """
    if not isinstance(network, nn.Module | str | os.PathLike):
        raise TypeError(f"Expected a torch module, an .onnx file or an OpenVINO .xml; got {type(network).__name__}.")
    module = network if isinstance(network, nn.Module) else engine_for(Path(network).expanduser())
    model = Wrapped(module, color, input_size, mean, std).eval()
    model.record.name = name or (type(network).__name__ if isinstance(network, nn.Module) else Path(network).stem)
    model.record.outside = [{"name": model.record.name, "terms": terms}]
    return model if device is None else model.to(choose_device(device))
