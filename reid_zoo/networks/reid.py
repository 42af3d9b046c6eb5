"""What every model that tells people apart can do."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeGuard

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from reid_zoo.data.body import Body
from reid_zoo.data.cameras import cameras_below
from reid_zoo.evaluation.distances import Distance
from reid_zoo.evaluation.ranking import Embeddings
from reid_zoo.files import StrPath
from reid_zoo.io.batches import Images, as_list, read_batch
from reid_zoo.io.boxes import Boxes, BoxFormat, crops_in
from reid_zoo.io.images import Colour, OneImage
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.occlusion import covered, heat_map
from reid_zoo.networks.siglip import text_features
from reid_zoo.progress import progress_bar

BATCH_SIZE = 32
NOBODY = 0.5

Cameras = str | Sequence[str | None] | None  # one name for all crops, or one for each


class ReIDModel(ZooModel):
    """Crops in, embeddings out. A subclass implements `encode` and `arguments`, and sets `dimensions`."""

    dimensions: int
    cameras: Sequence[str] = ()  # those that it was adapted to
    adaptable: ClassVar[bool] = True  # embeddings have unit length, and are compared by their Euclidean distance
    marks_nobody = False  # whether an embedding's last number is the chance that its crop shows nobody

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        """Normalised pixels (N, 3, H, W) to embeddings (N, D)."""
        raise NotImplementedError

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """RGB in [0, 255], (N, 3, *input_size), to embeddings (N, D)."""
        return self.encode(self.normalise(images))

    def embedder(self) -> ReIDModel:
        return self

    def embed(
        self,
        images: Images,
        *,
        camera: Cameras = None,
        color: Colour = "rgb",
        batch_size: int = BATCH_SIZE,
        progress: bool = False,
    ) -> torch.Tensor:
        """Embed person crops of any sizes: (N, D) float32 on the CPU, in input order.

        `images` is a folder, a path, a sequence of paths, PIL images or uint8 arrays (H, W, 3) or (H, W), or a uint8
        (N, 3, H, W) tensor. A folder is read with its subfolders, in sorted order. `color` is the order of the channels
        of arrays and tensors: "rgb", or "bgr" as OpenCV reads them. `camera` is for adapted models.
        """
        crops = as_list(images, color)
        embeddings, names = np.empty((len(crops), self.dimensions), np.float32), one_each(camera, len(crops))
        for name, model in {name: self.for_camera(name) for name in dict.fromkeys(names)}.items():
            rows = [row for row, its in enumerate(names) if its == name]
            with model.inference():
                done = 0
                for batch in model.map_batches(model, [crops[row] for row in rows], batch_size, progress):
                    embeddings[rows[done : done + len(batch)]] = batch.float().cpu().numpy()
                    done += len(batch)
        return torch.from_numpy(embeddings)

    def embed_tracks(
        self,
        tracks: Iterable[Images],
        *,
        camera: Cameras = None,
        color: Colour = "rgb",
        batch_size: int = BATCH_SIZE,
        progress: bool = False,
    ) -> torch.Tensor:
        """One embedding a track, (T, D). A track is a list of crops, or a folder of them."""
        frames = [_frames_of(track, number) for number, track in enumerate(_checked_tracks(tracks))]
        names = [name for name, track in zip(one_each(camera, len(frames)), frames, strict=True) for _ in track]
        crops = [crop for track in frames for crop in track]
        embeddings = self.embed(crops, camera=names, color=color, batch_size=batch_size, progress=progress)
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
        format: BoxFormat = "xyxy",
        camera: str | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> torch.Tensor:
        """One row for each box of a frame, in pixels; zeros for a box with no area inside it.

        `format` is "xyxy" (left, top, right, bottom), "xywh" (left, top, width, height) or "cxcywh" (from the centre).
        `color` is the order of a uint8 (H, W, 3) array's channels: "bgr" as OpenCV reads them, or "rgb".
        """
        crops = crops_in(frame, xyxy, color, format)
        rows = [row for row, crop in enumerate(crops) if crop.size]
        # In NumPy: torch would wake its threads for this, and they would spin on through the next frame's work.
        embeddings = np.zeros((len(crops), self.dimensions), np.float32)
        embeddings[rows] = self.for_camera(camera).embed([crops[row] for row in rows], batch_size=batch_size).numpy()
        return torch.from_numpy(embeddings)

    def embed_text(self, texts: str | Sequence[str]) -> torch.Tensor:
        """A row (D,) of unit length for each description. Its product with an embedding is higher the better it fits.

        The first call downloads the text encoder.
        """
        if self.text_map is None:
            raise ValueError(
                f"{self.title} cannot search by text, as it has no text map. Fit one with `reid-zoo fit --config "
                "text-map --model.start_from MODEL --data unlabelled --data.root CROPS`."
            )
        texts = [texts] if isinstance(texts, str) else list(texts)
        if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
            raise ValueError('Expected descriptions, such as "a person in a red jacket".')
        features = text_features(self.record.training["text_map"]["encoder"], texts)
        return F.normalize(features @ self.text_map[:-1] + self.text_map[-1])

    def heat_maps(
        self,
        images: Images,
        against: Images | None = None,
        *,
        camera: Cameras = None,
        color: Colour = "rgb",
        progress: bool = False,
    ) -> torch.Tensor:
        """Maps (N, *input_size) in [0, 1]: how much covering each place of a crop moves it away from `against`.

        `against` is one crop or embedding for all, or one for each; by default each crop itself. `camera` is for both.
        """
        crops = as_list(images, color)
        names, maps = one_each(camera, len(crops)), torch.empty(len(crops), *self.input_size)
        own = self.embed(crops, camera=names)
        if against is not None and not are_embeddings(against):
            others = as_list(against, color)
            against = self.embed(others, camera=names if len(others) == len(crops) else camera)
        targets = own if against is None else self.checked(against).cpu()
        if len(targets) not in (1, len(crops)):
            raise ValueError(f"against must be one crop, or one for each of {len(crops)}; got {len(targets)}.")
        for row in progress_bar(range(len(crops)), len(crops), "Covering crops", show=progress):
            copies = self.embed(covered(read_batch([crops[row]], self.input_size)[0]), camera=names[row])
            distances = self.distance(targets[[row % len(targets)]], torch.cat([own[[row]], copies]))[0]
            maps[row] = heat_map(distances[1:] - distances[0], self.input_size)
        return maps

    def shape_evidence(self, paths: Sequence[str]) -> tuple[Body, torch.Tensor] | None:
        """The crops' bodies and the shape's weights (N, D), or None if no part of the model uses the body's shape."""
        within = (part.shape_evidence(paths) for part in self.children() if isinstance(part, ReIDModel))
        return next(filter(None, within), None)

    def for_camera(self, camera: str | None) -> ReIDModel:
        """What embeds that camera's crops."""
        if camera is not None:
            raise ValueError(f"The model knows no camera {camera!r}, nor any other. `adapt` makes one that does.")
        return self

    def cameras_in(self, source: Images, crops: Sequence[OneImage]) -> list[str | None]:
        """For each of the `crops` found in `source`, its camera, if that is a folder of <camera>/.../<crops>."""
        if self.cameras and isinstance(source, str | os.PathLike):
            return cameras_below(source, list(map(str, crops)), self.cameras)
        return [None] * len(crops)

    def adapt(self, folder: StrPath, *, skip_unreadable: bool = False, progress: bool = False) -> ReIDModel:
        """A new model for the cameras of `folder`/<camera>/[<track>/]<crops>, learnt without labels."""
        from reid_zoo.adaptation.fitting import adapt  # it is built on this class

        return adapt(self, folder, skip_unreadable=skip_unreadable, progress=progress)

    def pool(self, frames: torch.Tensor) -> torch.Tensor:
        """A track's embedding (D,) from those of its frames (F, D)."""
        return F.normalize(frames.mean(dim=0), dim=0)

    def distance(self, queries: Embeddings, gallery: Embeddings) -> torch.Tensor:
        """Euclidean distances (Q, G) between embeddings (Q, D) and (G, D). Smaller is closer."""
        return torch.cdist(self.checked(queries), self.checked(gallery))

    def shows_nobody(self, embeddings: Embeddings) -> torch.Tensor:
        """For each embedding (N, D), whether it is of an empty box or, if the model `marks_nobody`, of no person."""
        rows = self.checked(embeddings)
        return ~rows.any(dim=1) | ((rows[:, -1] > NOBODY) & self.marks_nobody)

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


def are_embeddings(images: object) -> TypeGuard[Embeddings]:
    return isinstance(images, Embeddings) and images.ndim == 2 and "float" in str(images.dtype)


def one_each(camera: Cameras, count: int) -> list[str | None]:
    names = list(camera) if isinstance(camera, Iterable) and not isinstance(camera, str) else [camera] * count
    if len(names) != count:
        raise ValueError(f"camera must be one name, or one for each of {count}; got {len(names)}.")
    return names


def _checked_tracks(tracks: Iterable[Images]) -> Iterable[Images]:
    if isinstance(tracks, str) or not isinstance(tracks, Iterable):
        raise TypeError(f"Expected a list of tracks, each a list of images or a folder; got {type(tracks).__name__}.")
    return tracks


def _frames_of(track: Images, number: int) -> list[Any]:
    frames, bare = as_list(track), isinstance(track, Image.Image) or (isinstance(track, np.ndarray) and track.ndim < 4)
    if not frames or bare or (isinstance(track, str | Path) and Path(track).is_file()):
        raise ValueError(f"Track {number} is empty or a bare image. Expected a list of images, or a folder.")
    return frames
