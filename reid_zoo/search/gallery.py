"""Known people, to search and to identify among."""

import json
import logging
import math
import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors
import safetensors.torch
import torch

from reid_zoo.data.images import Images, as_list
from reid_zoo.evaluation.calibration import threshold_among
from reid_zoo.evaluation.ranking import Embeddings
from reid_zoo.files import StrPath, atomic
from reid_zoo.networks.config import identity_of
from reid_zoo.networks.reid import Cameras, ReIDModel
from reid_zoo.search.index import QUERIES_AT_ONCE, Index
from reid_zoo.zoo.loading import load

FORMAT_VERSION = 1
UNKNOWN = "unknown"
RIVALS = 64  # so many of the nearest entries are searched for the nearest other name
EARLIER_WEIGHTS = {"dinov2-market1501": "dinov2-short-market1501"}  # what a shipped name once stood for

log = logging.getLogger(__name__)


class Match(NamedTuple):
    name: str
    distance: float
    source: str | None  # the entry's file, if it came from one; of a track, its middle frame
    accepted: bool  # whether it is near enough to count as the same person


class Gallery:
    """Embeddings under names.

    Wherever a method takes `images`, it takes what `embed` does, or float embeddings (N, D) of the same model. With
    `track`, they are the frames of one track and count as one. An adapted model is told `camera`, or else the camera
    whose folder a file is in.
    """

    def __init__(self, model: ReIDModel) -> None:
        if not isinstance(model, ReIDModel):
            raise TypeError(f"Expected a model, as `reid_zoo.load` returns; got {type(model).__name__}.")
        self.model = model
        self._identity = identity_of(model)
        self._asked_for: str | None = None  # the model that `load` was given, if its earlier weights stand in
        self._index = Index()
        self._names: list[str] = []
        self._sources: list[str | None] = []

    def __len__(self) -> int:
        """The number of crops and tracks."""
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self._names))

    def add(
        self,
        name: str | Sequence[str],
        images: Images,
        *,
        camera: Cameras = None,
        track: bool = False,
        progress: bool = False,
    ) -> None:
        """Add entries under one name, or under one name each. A name may be added to again."""
        given = [name] if isinstance(name, str) or not isinstance(name, Sequence | np.ndarray) else list(name)
        if not all(isinstance(one, str) and one and one != UNKNOWN for one in given):
            raise ValueError(f"A name must be a string, and neither empty nor {UNKNOWN!r}. The name comes first.")
        rows, sources = self._embedded(images, camera, track, progress)
        names = given * len(rows) if isinstance(name, str) else given
        if not len(rows) or len(names) != len(rows):
            raise ValueError(f"Expected some images, with one name or one each; got {len(rows)} and {len(given)}.")
        if not torch.linalg.vector_norm(rows, dim=1).all():
            raise ValueError("An embedding is all zeros, as an empty box gives, and shows nobody.")
        self._index.add(rows)
        self._names += map(str, names)
        self._sources += sources

    def remove(self, name: str, source: StrPath | None = None) -> int:
        """Remove a name's entries, or only those from the file `source`, and return how many there were."""
        path = None if source is None else _source(source)
        kept = [n != name or path not in (None, s) for n, s in zip(self._names, self._sources, strict=True)]
        if all(kept):
            raise KeyError(f"The gallery has no {name!r}{f' from {path}' if path else ''}.")
        self._index.keep(torch.tensor(kept))
        self._names, self._sources = list(compress(self._names, kept)), list(compress(self._sources, kept))
        return len(kept) - len(self)

    def search(
        self, images: Images, k: int = 10, *, camera: Cameras = None, track: bool = False, progress: bool = False
    ) -> list[list[Match]]:
        """For each query, its `k` nearest entries, nearest first. The zeros of an empty box match nothing."""
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        queries = self._embedded(images, camera, track, progress)[0]
        if not len(self) or not len(queries):
            return [[] for _ in queries]
        distances, rows = (part.tolist() for part in self._nearest(queries, min(max(k, RIVALS), len(self))))
        found = zip(queries.any(dim=1), distances, rows, strict=True)
        return [self._matches(*nearest)[:k] if shown else [] for shown, *nearest in found]

    def identify(self, images: Images, *, camera: Cameras = None, track: bool = False) -> list[str]:
        """For each query, the name of its nearest entry if that is accepted, and otherwise "unknown"."""
        if self.model.threshold is None:
            raise ValueError(
                "The model has no threshold, so it ranks but cannot identify. `reid-zoo calibrate` sets one."
            )
        results = self.search(images, 1, camera=camera, track=track)
        return [found[0].name if found and found[0].accepted else UNKNOWN for found in results]

    def save(self, file: StrPath, *, overwrite: bool = False) -> Path:
        """Write one safetensors file. It holds embeddings, names and the sources' paths, but no picture."""
        entries = json.dumps({"names": self._names, "sources": self._sources}).encode()
        tensors = {f"block{number}": block.rows for number, block in enumerate(self._index.blocks)}
        tensors["entries"] = torch.frombuffer(bytearray(entries), dtype=torch.uint8)
        name = self._asked_for or self.model.record.name
        about = {"gallery_format": FORMAT_VERSION, "model": self._identity, "model_name": name}
        if Path(file).expanduser().is_dir():
            raise IsADirectoryError(f"{file} is a folder. A gallery is one file.")
        with atomic(file, overwrite=overwrite) as draft:
            safetensors.torch.save_file(tensors, draft, {key: str(value) for key, value in about.items()})
        return Path(file).expanduser()

    @classmethod
    def load(cls, file: StrPath, model: ReIDModel) -> Self:
        """`model` must have the weights that built the gallery. Its name and threshold may have changed.

        If a shipped model has been retrained since, the gallery opens with the earlier weights as its `model`.
        """
        gallery, file = cls(model), Path(file).expanduser()
        if not file.is_file():
            raise FileNotFoundError(f"There is no gallery file at {file}.")
        try:
            with safetensors.safe_open(file, "pt") as saved:
                about = saved.metadata() or {}
                version, identity, name = int(about["gallery_format"]), about["model"], about["model_name"]
                if identity != gallery._identity and name == model.record.name and name in EARLIER_WEIGHTS:
                    gallery = cls(load(EARLIER_WEIGHTS[name], device=model.pixel_mean.device))
                    gallery._asked_for = name
                if (version, identity) == (FORMAT_VERSION, gallery._identity):
                    gallery._read(saved)
        except (safetensors.SafetensorError, LookupError, ValueError, TypeError) as error:
            raise ValueError(f"{file} is not a gallery of reid_zoo, or it is damaged: {error!r}") from error
        if version != FORMAT_VERSION:
            raise ValueError(f"{file} has format version {version}; this reid_zoo reads {FORMAT_VERSION}. Upgrade it.")
        if identity != gallery._identity:
            raise ValueError(f"{file} was built with another model ({name}). Their embeddings cannot be compared.")
        if gallery._asked_for:
            log.warning("%s is from before %s was retrained, so it goes on with %s.", file, name, EARLIER_WEIGHTS[name])
        return gallery

    def _read(self, saved: safetensors.safe_open) -> None:
        entries = json.loads(saved.get_tensor("entries").numpy().tobytes())
        self._names, self._sources = entries["names"], entries["sources"]
        for number in range(len(saved.keys()) - 1):
            self._index.add(self.model.checked(saved.get_tensor(f"block{number}")))
        if not len(self._names) == len(self._sources) == sum(len(block.rows) for block in self._index.blocks):
            raise ValueError("Names and embeddings differ in number.")

    def _matches(self, distances: list[float], rows: list[int]) -> list[Match]:
        names, limit = [self._names[row] for row in rows], -math.inf
        if self.model.threshold is not None:
            rival = next((d for d, name in zip(distances, names, strict=True) if name != names[0]), distances[-1])
            limit = threshold_among(
                len(self), self.model.threshold, self.model.record.calibration.get("slope", 0), rival
            )
        return [
            Match(name, d, self._sources[row], d < limit) for name, d, row in zip(names, distances, rows, strict=True)
        ]

    def _embedded(
        self, images: Images, camera: Cameras, track: bool, progress: bool
    ) -> tuple[torch.Tensor, list[str | None]]:
        sources: list[str | None]
        if isinstance(images, Embeddings) and images.ndim == 2 and "float" in str(images.dtype):
            if self._asked_for:
                raise ValueError(
                    f"The gallery is from before {self._asked_for} was retrained. Give it crops, or load "
                    f"{self.model.record.name} and use that both to open it and to embed."
                )
            rows = self.model.checked(images).detach().cpu()
            sources = [None] * len(rows)
            if not torch.linalg.vector_norm(rows, dim=1).isfinite().all():
                raise ValueError("The embeddings hold NaN or infinite values.")
        else:
            crops = as_list(images)
            rows = self.model.embed(crops, camera=camera or self.model.cameras_in(crops), progress=progress)
            sources = [_source(crop) if isinstance(crop, str | os.PathLike) else None for crop in crops]
        return (self.model.pool(rows)[None], [sources[len(rows) // 2]]) if track and len(rows) else (rows, sources)

    def _nearest(self, queries: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
        if self.model.own_distance is None:
            return self._index.nearest(queries, k)
        rows = torch.cat([block.rows for block in self._index.blocks])
        found = [self.model.distance(part, rows).topk(k, largest=False) for part in queries.split(QUERIES_AT_ONCE)]
        return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def _source(path: StrPath) -> str:
    return os.path.abspath(os.path.expanduser(path))
