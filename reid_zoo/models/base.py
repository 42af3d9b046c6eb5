"""What every model of the zoo can do."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.boxes import Boxes, Colour, crops_in
from reid_zoo.data.images import Images, OneImage, Size, as_list, in_batches, read_batches
from reid_zoo.evaluation.distances import Distance
from reid_zoo.evaluation.ranking import Embeddings
from reid_zoo.files import StrPath
from reid_zoo.hardware import choose_dtype
from reid_zoo.models.int8 import inference as int8
from reid_zoo.models.record import Record
from reid_zoo.progress import progress_bar

BATCH_SIZE = 32
MAX_SIDE = 2048

Cameras = str | Sequence[str | None] | None  # one name for all crops, or one for each
T = TypeVar("T")


class ReIDModel(nn.Module):
    """Crops in, embeddings out. A subclass implements `encode` and `arguments`, and sets `dimensions`.

    Args:
        input_size: Height and width to which crops are stretched.
        mean: Of each of R, G and B, for pixels in [0, 1].
        std: Likewise.
    """

    architecture: ClassVar[str]
    int8_by_default: ClassVar[bool] = True
    dimensions: int
    cameras: Sequence[str] = ()  # those that it was adapted to
    pixel_mean: torch.Tensor
    pixel_std: torch.Tensor

    def __init__(self, input_size: Size, mean: Sequence[float], std: Sequence[float]) -> None:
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

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments, other than `preprocessing`, as JSON values."""
        raise NotImplementedError

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        """Normalised pixels (N, 3, H, W) to embeddings (N, D)."""
        raise NotImplementedError

    def set_precision(self, precision: str | torch.dtype) -> None:
        """As `reid_zoo.load` takes it. "auto" depends on the device, so move the model first."""
        possible = int8.can_run(self, self.pixel_mean.device)
        dtype = choose_dtype(precision, auto=torch.int8 if possible and self.int8_by_default else torch.float32)
        if dtype == torch.int8 and not possible:
            raise ValueError(f"int8 needs an x86 CPU and one of the backbones {', '.join(int8.ROUTES)}.")
        self.precision = dtype

    def normalise(self, images: torch.Tensor) -> torch.Tensor:
        return (images - self.pixel_mean) / self.pixel_std

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """RGB in [0, 255], (N, 3, *input_size), to embeddings (N, D)."""
        return self.encode(self.normalise(images))

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Evaluation mode, no gradients, and a 16-bit `precision`. `map_batches` adds int8."""
        device, was_training, half = self.pixel_mean.device, self.training, self.precision.itemsize == 2
        if switched := any(part.training for part in self.modules()):  # switching takes a tenth of one crop's time
            self.eval()
        try:
            with torch.no_grad(), torch.autocast(device.type, self.precision) if half else nullcontext():
                yield
        finally:
            if switched:
                self.train(was_training)

    def batches(self, crops: Sequence[OneImage], batch_size: int, progress: bool = False) -> Iterator[torch.Tensor]:
        """The crops as `forward` takes them."""
        batches = in_batches(crops, batch_size)
        pixels = progress_bar(read_batches(batches, self.input_size), len(batches), "Reading crops", show=progress)
        return (batch.to(self.pixel_mean.device) for batch in pixels)

    def map_batches(
        self, function: Callable[[torch.Tensor], T], crops: Sequence[OneImage], batch_size: int, progress: bool
    ) -> Iterator[T]:
        """Apply a function of this model to `batches`, in int8 if that is its precision. Call it within `inference`."""
        if self.precision == torch.int8 and int8.can_run(self, self.pixel_mean.device):
            return int8.map_batches(self, function, crops, self.input_size, batch_size, progress)
        return map(function, self.batches(crops, batch_size, progress))

    def embed(
        self, images: Images, *, camera: Cameras = None, batch_size: int = BATCH_SIZE, progress: bool = False
    ) -> torch.Tensor:
        """Embed person crops of any sizes: (N, D) float32 on the CPU, in input order.

        `images` is a folder, a path, a sequence of paths, PIL images or RGB uint8 (H, W, 3) arrays, or a uint8
        (N, 3, H, W) tensor. A folder is read with its subfolders, in sorted order. `camera` is for adapted models.
        """
        crops = as_list(images)
        embeddings, names = np.empty((len(crops), self.dimensions), np.float32), _each(camera, len(crops))
        for name, model in {name: self.for_camera(name) for name in dict.fromkeys(names)}.items():
            rows = [row for row, its in enumerate(names) if its == name]
            with model.inference():
                done = 0
                for batch in model.map_batches(model, [crops[row] for row in rows], batch_size, progress):
                    embeddings[rows[done : done + len(batch)]] = batch.float().cpu().numpy()
                    done += len(batch)
        return torch.from_numpy(embeddings)

    def embed_tracks(
        self, tracks: Iterable[Images], *, camera: Cameras = None, batch_size: int = BATCH_SIZE, progress: bool = False
    ) -> torch.Tensor:
        """One embedding a track, (T, D). A track is a list of crops, or a folder of them."""
        frames = [_frames_of(track, number) for number, track in enumerate(_checked_tracks(tracks))]
        names = [name for name, track in zip(_each(camera, len(frames)), frames, strict=True) for _ in track]
        crops = [crop for track in frames for crop in track]
        embeddings = self.embed(crops, camera=names, batch_size=batch_size, progress=progress)
        pooled = torch.empty(len(frames), self.dimensions)
        for number, track in enumerate(embeddings.split(list(map(len, frames)))):
            pooled[number] = self.pool(track)
        return pooled

    def embed_boxes(
        self,
        frame: OneImage,
        xyxy: Boxes,
        color: Colour = "bgr",
        *,
        camera: str | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> torch.Tensor:
        """One row for each box (left, top, right, bottom) of a frame; zeros for a box with no area inside it.

        `color` is the order of a uint8 (H, W, 3) array's channels: "bgr" as OpenCV reads them, or "rgb".
        """
        crops = crops_in(frame, xyxy, color)
        rows = [row for row, crop in enumerate(crops) if crop.size]
        embeddings = torch.zeros(len(crops), self.dimensions)
        embeddings[rows] = self.for_camera(camera).embed([crops[row] for row in rows], batch_size=batch_size)
        return embeddings

    def for_camera(self, camera: str | None) -> "ReIDModel":
        """What embeds that camera's crops."""
        if camera is not None:
            raise ValueError(f"The model knows no camera {camera!r}, nor any other. `adapt` makes one that does.")
        return self

    def cameras_in(self, crops: Sequence[OneImage]) -> list[str | None]:
        """For each crop that is a file, the nearest folder above it that is named like one of `cameras`."""
        folders = (Path(c).absolute().parent.parts if self.cameras and isinstance(c, str | Path) else () for c in crops)
        return [next((name for name in reversed(names) if name in self.cameras), None) for names in folders]

    def adapt(self, folder: StrPath, *, skip_unreadable: bool = False, progress: bool = False) -> "ReIDModel":
        """A new model for the cameras of `folder`/<camera>/[<track>/]<crops>, learnt without labels."""
        from reid_zoo.models.adapted.fitting import adapt  # it is built on this class

        return adapt(self, folder, skip_unreadable=skip_unreadable, progress=progress)

    def pool(self, frames: torch.Tensor) -> torch.Tensor:
        """A track's embedding (D,) from those of its frames (F, D)."""
        return F.normalize(frames.mean(dim=0), dim=0)

    def distance(self, queries: Embeddings, gallery: Embeddings) -> torch.Tensor:
        """Euclidean distances (Q, G) between embeddings (Q, D) and (G, D). Smaller is closer."""
        return torch.cdist(self.checked(queries), self.checked(gallery))

    def checked(self, embeddings: Embeddings) -> torch.Tensor:
        if not isinstance(embeddings, torch.Tensor | np.ndarray) or embeddings.shape[1:] != (self.dimensions,):
            found = tuple(embeddings.shape) if hasattr(embeddings, "shape") else type(embeddings).__name__
            raise ValueError(f"Expected embeddings (N, {self.dimensions}), as `embed` returns; got {found}.")
        return torch.as_tensor(embeddings).float()

    def require_fixed_distance(self) -> None:
        """Raise if the distance between two crops depends on the rest of the gallery, as then no threshold holds."""

    @property
    def own_distance(self) -> Distance | None:
        """`distance` if a subclass has replaced it. Otherwise None, as `score` has a faster Euclidean route."""
        return None if type(self).distance is ReIDModel.distance else self.distance

    def save_pretrained(self, folder: StrPath, *, half: bool = False, overwrite: bool = False) -> Path:
        """Write a checkpoint folder for `reid_zoo.load`. `half` rounds the weight matrices to float16."""
        from reid_zoo.zoo.checkpoint import save  # the zoo is built on the models, so it cannot be imported first

        return save(self, folder, half=half, overwrite=overwrite)

    def push_to_hub(self, repository: str, *, private: bool = True, overwrite: bool = False) -> str:
        """Upload to "org/name" on the Hugging Face Hub, and return the address that loads exactly this upload."""
        from reid_zoo.zoo.hub import push

        return push(self, repository, private=private, overwrite=overwrite)


def checked_size(size: Sequence[int]) -> Size:
    if len(size) != 2 or not all(isinstance(side, int) and 0 < side <= MAX_SIDE for side in size):
        raise ValueError(f"input_size must be a height and a width of at most {MAX_SIDE}; got {size}.")
    return size[0], size[1]


def _each(camera: Cameras, count: int) -> list[str | None]:
    names = list(camera) if isinstance(camera, Iterable) and not isinstance(camera, str) else [camera] * count
    if len(names) != count:
        raise ValueError(f"camera must be one name, or one for each of {count}; got {len(names)}.")
    return names


def _checked_tracks(tracks: Iterable[Images]) -> Iterable[Images]:
    if isinstance(tracks, str) or not isinstance(tracks, Iterable):
        raise TypeError(f"Expected a list of tracks, each a list of images or a folder; got {type(tracks).__name__}.")
    return tracks


def _frames_of(track: Images, number: int) -> list[Any]:
    frames = as_list(track)
    if not frames or frames[0] is track or (isinstance(track, str | Path) and Path(track).is_file()):
        raise ValueError(f"Track {number} is empty or a bare image. Expected a list of images, or a folder.")
    return frames
