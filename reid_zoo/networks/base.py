"""What everything in a checkpoint has in common, whether it embeds people, detects them or finds their joints."""

import copy
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import nn

from reid_zoo.files import StrPath
from reid_zoo.io.images import OneImage, Size
from reid_zoo.runtime import batching
from reid_zoo.runtime.hardware import choose_dtype
from reid_zoo.runtime.int8 import inference as int8
from reid_zoo.runtime.routes import Routes
from reid_zoo.storage.checkpoint import FORMAT_VERSION, Checkpoint, write_folder
from reid_zoo.storage.record import Record

MAX_SIDE = 2048
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ZooModel(nn.Module):
    """A network with its preprocessing, precision and record. A subclass implements `arguments`.

    Args:
        input_size: Height and width to which crops are stretched.
        mean: Of each of R, G and B, for pixels in [0, 1].
        std: Likewise.
    """

    architecture: ClassVar[str]  # what a checkpoint's config calls it
    int8_by_default: ClassVar[bool] = True
    solved_per_split: ClassVar[bool] = False  # whether `evaluate` fits its recipe to each split in place of its weights
    pixel_mean: torch.Tensor
    pixel_std: torch.Tensor

    def __init__(
        self, input_size: Size, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__()
        self.input_size = checked_size(input_size)
        if len(mean) != 3 or len(std) != 3 or min(std) <= 0:
            raise ValueError(f"mean and std must hold three numbers each, std's above 0; got {mean} and {std}.")
        self.preprocessing: dict[str, Any] = {"input_size": list(input_size), "mean": list(mean), "std": list(std)}
        self.register_buffer("pixel_mean", 255.0 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_std", 255.0 * torch.tensor(std).view(3, 1, 1), persistent=False)
        self.threshold: float | None = None
        self.precision = torch.float32
        self.record = Record()
        # From a text's features and a 1 to embeddings. It is no buffer, as it has no part in the model's identity.
        self.text_map: torch.Tensor | None = None

    @classmethod
    def ready_made(cls, load: Callable[[str], Any]) -> Self:
        """Build a model that needs no training. `load` gives any shipped models that it builds on."""
        return cls()  # type: ignore[call-arg]

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments, other than `preprocessing`, as JSON values."""
        return {}

    def embedder(self) -> Any:
        """This as a `ReIDModel`."""
        raise ValueError(f"{self.title} gives no embeddings. Choose a re-identification model.")

    def normalise(self, images: torch.Tensor) -> torch.Tensor:
        return (images - self.pixel_mean) / self.pixel_std

    def set_precision(self, precision: str | torch.dtype) -> None:
        """Take a `precision` of `reid_zoo.load`. "auto" depends on the device, so move the model first."""
        possible = self.runs_in_int8()
        dtype = choose_dtype(precision, auto=torch.int8 if possible and self.int8_by_default else torch.float32)
        if dtype == torch.int8 and not possible:
            raise ValueError(f"int8 needs an x86 CPU and one of the backbones {', '.join(int8.ROUTES)}.")
        self.precision = dtype

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Evaluation mode, no gradients, and a 16-bit `precision`. `routes` adds int8."""
        device, was_training, half = self.pixel_mean.device, self.training, self.precision.itemsize == 2
        if switched := any(part.training for part in self.modules()):  # switching takes a tenth of one crop's time
            self.eval()
        try:
            with torch.no_grad(), torch.autocast(device.type, self.precision) if half else nullcontext():
                yield
        finally:
            if switched:
                self.train(was_training)

    def runs_in_int8(self) -> bool:
        return int8.can_run(self, self.pixel_mean.device)

    def routes(self) -> Routes:
        """The int8 forms of its backbones, if that is its precision."""
        return int8.routes(self) if self.precision == torch.int8 and self.runs_in_int8() else {}

    def batches(self, crops: Sequence[OneImage], batch_size: int, progress: bool = False) -> Iterator[torch.Tensor]:
        """The crops as `forward` takes them."""
        return batching.batches(crops, self.input_size, self.pixel_mean.device, batch_size, progress)

    def map_batches[T](
        self, function: Callable[[torch.Tensor], T], crops: Sequence[OneImage], batch_size: int, progress: bool
    ) -> Iterator[T]:
        """Apply a function of this model to `batches`, in its precision. Call it within `inference`."""
        if routes := self.routes():
            return batching.map_by_core(function, routes, crops, self.input_size, batch_size, progress)
        return map(function, self.batches(crops, batch_size, progress))

    def save_pretrained(self, folder: StrPath, *, half: bool = False, overwrite: bool = False) -> Path:
        """Write a checkpoint folder for `reid_zoo.load`. `half` rounds the weight matrices to float16."""
        from reid_zoo.storage.card import model_card  # Jinja is slow to import

        model = self._storable()
        config, parameters = config_of(model), sum(weight.numel() for weight in self.parameters())
        card = model_card(config, parameters, getattr(self, "dimensions", None))
        checkpoint = Checkpoint(config, model.state_dict(), self.text_map)
        return write_folder(checkpoint, card, folder, half=half, overwrite=overwrite)

    def push_to_hub(self, repository: str, *, private: bool = True, overwrite: bool = False) -> str:
        """Upload to "org/name" on the Hugging Face Hub, and return the address that loads exactly this upload."""
        from reid_zoo.storage.hub import upload  # so is the Hub's client

        with tempfile.TemporaryDirectory() as scratch:
            folder = self.save_pretrained(Path(scratch, "model"))
            return upload(folder, repository, self.title, private=private, overwrite=overwrite)

    @property
    def title(self) -> str:
        """What messages call it."""
        return self.record.name or self.architecture

    def stand_ins(self) -> dict[nn.Module, nn.Module]:
        """For each of its parts that a config cannot describe, what is saved instead."""
        return {}

    def _storable(self) -> Self:
        models = (part for part in self.modules() if isinstance(part, ZooModel))
        swaps = {id(part): saved for model in models for part, saved in model.stand_ins().items()}
        return copy.deepcopy(self, swaps) if swaps else self


def network_of(model: ZooModel) -> dict[str, Any]:
    """What builds the model anew. A model that holds another keeps this among its arguments."""
    return {"architecture": model.architecture, "arguments": model.arguments(), "preprocessing": model.preprocessing}


def config_of(model: ZooModel) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **network_of(model), "threshold": model.threshold, **asdict(model.record)}


def checked_size(size: Sequence[int]) -> Size:
    if len(size) != 2 or not all(isinstance(side, int) and 0 < side <= MAX_SIDE for side in size):
        raise ValueError(f"input_size must be a height and a width of at most {MAX_SIDE}; got {size}.")
    return size[0], size[1]
