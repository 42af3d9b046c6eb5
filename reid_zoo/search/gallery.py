"""Known people, to search and to identify among."""

import os
import threading
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F

from reid_zoo.evaluation.calibration import FALSE_ACCEPTS
from reid_zoo.files import StrPath
from reid_zoo.io.batches import Images, as_list
from reid_zoo.io.images import Colour
from reid_zoo.matching.index import QUERIES_AT_ONCE, Index
from reid_zoo.matching.rule import Rule, coherence_of, distinct_views
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.config import identity_of
from reid_zoo.networks.reid import Cameras, ReIDModel, are_embeddings, one_each
from reid_zoo.search import gallery_file
from reid_zoo.search.gallery_file import Entry, Saved
from reid_zoo.zoo.loading import model_with

UNKNOWN = "unknown"
SPARE = 32  # more of the nearest entries than were asked for, among which there is usually another name

Ranking = list[tuple[float, int]]  # distances and rows, nearest first


class Match(NamedTuple):
    name: str
    distance: float
    source: str | None  # the entry's file, if it came from one; of a track, its middle frame
    accepted: bool  # whether it is near enough to count as the same person
    cutoff: float | None = None  # the distance that it had to stay under; None if the model has no threshold
    camera: str | None = None  # the entry's


class Gallery:
    """Embeddings under names.

    Wherever a method takes `images`, it takes what `embed` does, or float embeddings (N, D) of the same model. With
    `track`, they are the frames of one track and count as one. An adapted model is told `camera`, or else finds it in a
    folder of <camera>/.../<crops>.
    """

    def __init__(self, model: ZooModel) -> None:
        if not isinstance(model, ZooModel):
            raise TypeError(f"Expected a model, as `reid_zoo.load` returns; got {type(model).__name__}.")
        self.model: ReIDModel = model.embedder()
        self._identity = identity_of(self.model)
        self._index = Index()
        self._entries: list[Entry] = []
        self._rows: dict[str, list[int]] = {}  # of each name's entries
        self._views: dict[str, float] = {}  # `distinct_views` of the names that have come up since the last change
        self._lock = threading.RLock()  # over the four above; embedding needs none

    def __len__(self) -> int:
        """The number of crops and tracks."""
        return len(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    @property
    def names(self) -> list[str]:
        with self._lock:
            return list(self._rows)

    def add(
        self,
        name: str | Sequence[str],
        images: Images,
        *,
        camera: Cameras = None,
        color: Colour = "rgb",
        track: bool = False,
        progress: bool = False,
    ) -> None:
        """Add entries under one name, or under one name each. A name may be added to again."""
        given = [name] if isinstance(name, str) or not isinstance(name, Sequence | np.ndarray) else list(name)
        if not all(isinstance(one, str) and one and one != UNKNOWN for one in given):
            raise ValueError(f"A name must be a string, and neither empty nor {UNKNOWN!r}. The name comes first.")
        rows, entries = self._embedded(images, camera, color, track, progress)
        names = given * len(rows) if isinstance(name, str) else given
        if not len(rows) or len(names) != len(rows):
            raise ValueError(f"Expected some images, with one name or one each; got {len(rows)} and {len(given)}.")
        if not torch.linalg.vector_norm(rows, dim=1).all():
            raise ValueError("An embedding is all zeros, as an empty box gives, and shows nobody.")
        self._extend(rows, [Entry(str(name), *entry[1:]) for name, entry in zip(names, entries, strict=True)])

    def remove(self, name: str, source: StrPath | None = None) -> int:
        """Remove a name's entries, or only those from the file `source`, and return how many there were."""
        path = None if source is None else _source(source)
        with self._lock:
            kept = [entry.name != name or path not in (None, entry.source) for entry in self._entries]
            if not (removed := kept.count(False)):
                raise KeyError(f"The gallery has no {name!r}{f' from {path}' if path else ''}.")
            self._index.keep(torch.tensor(kept))
            self._entries = list(compress(self._entries, kept))
            self._rows = {}
            self._note_rows(0)
            self._views.pop(name, None)
        return removed

    def search(
        self,
        images: Images,
        k: int = 10,
        *,
        camera: Cameras = None,
        color: Colour = "rgb",
        track: bool = False,
        false_accepts: float = FALSE_ACCEPTS,
        progress: bool = False,
    ) -> list[list[Match]]:
        """For each query, its `k` nearest entries, nearest first. The zeros of an empty box give none.

        `false_accepts` is the share of strangers that may be accepted as anybody. Crops that show nobody never are.
        """
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        queries, about = self._embedded(images, camera, color, track, progress)
        told = are_embeddings(images)  # whoever made them knew the cameras
        rules = [Rule.of(self.model, false_accepts, told or query.camera is not None) for query in about]
        with self._lock:
            if not len(self):
                return [[] for _ in queries]
            return [
                self._matches(*each, k) for each in zip(queries, about, rules, self._ranked(queries, k), strict=True)
            ]

    def search_text(self, texts: str | Sequence[str], k: int = 10) -> list[list[Match]]:
        """For each description, the `k` entries that fit it best. Text only ranks, so none is accepted."""
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        queries = self.model.embed_text(texts)
        with self._lock:
            rankings = self._nearest(queries, k) if len(self) else [[] for _ in queries]
            return [self._matches(q, Entry(""), None, ranking, k) for q, ranking in zip(queries, rankings, strict=True)]

    def search_mean(self, mean: torch.Tensor, k: int = 10) -> list[Match]:
        """As `search`, for a track of which only the mean (D,) of its crops' embeddings is at hand."""
        return self.search(torch.stack([mean, mean]), k, track=True)[0]

    def identify(
        self,
        images: Images,
        *,
        camera: Cameras = None,
        color: Colour = "rgb",
        track: bool = False,
        false_accepts: float = FALSE_ACCEPTS,
    ) -> list[str]:
        """For each query, the name of its nearest entry if that is accepted, and otherwise "unknown"."""
        if self.model.threshold is None:
            raise ValueError(
                "The model has no threshold, so it ranks but cannot identify. `reid-zoo calibrate` sets one."
            )
        results = self.search(images, 1, camera=camera, color=color, track=track, false_accepts=false_accepts)
        return [found[0].name if found and found[0].accepted else UNKNOWN for found in results]

    def save(self, file: StrPath, *, overwrite: bool = False) -> Path:
        """Write one safetensors file. It holds embeddings, names and the sources' paths, but no picture."""
        with self._lock:
            blocks, entries = [block.rows for block in self._index.blocks], list(self._entries)
        return gallery_file.write(Saved(self._identity, self.model.title, entries, blocks), file, overwrite)

    @classmethod
    def load(cls, file: StrPath, model: ZooModel | None = None) -> Self:
        """Open a saved gallery. Without a `model`, the one that built it is found in the zoo by its checksum.

        A model that is given must have those weights. Its name and threshold may have changed.
        """
        saved = gallery_file.read(file := Path(file).expanduser())
        return cls.of(saved, model_for(saved, file, model))

    @classmethod
    def of(cls, saved: Saved, model: ZooModel) -> Self:
        """Build it from the contents of a file, and the model that is known to have made them."""
        gallery = cls(model)
        for block in saved.blocks:
            gallery._index.add(gallery.model.checked(block))
        gallery._extend(torch.empty(0, 0), saved.entries)
        return gallery

    def rebuild(
        self: Gallery | StrPath, model: ZooModel, *, skip_missing: bool = False, progress: bool = False
    ) -> Gallery:
        """A new gallery, in which `model` has embedded the entries' files again. This one stays as it is.

        `Gallery.rebuild(file, model)` does that for a saved gallery, without the weights that built it.
        An entry that came from no file, or whose file is gone, is an error; with `skip_missing`, it is left out.
        """
        if isinstance(self, Gallery):
            with self._lock:
                rebuilt, entries = type(self)(model), list(self._entries)
        else:
            rebuilt, entries = Gallery(model), gallery_file.read(Path(self).expanduser()).entries
        whole = list(map(_has_files, entries))
        if not all(whole) and not skip_missing:
            first = entries[whole.index(False)]
            raise FileNotFoundError(
                f"{whole.count(False)} of {len(entries)} entries have no file to embed again, such as {first.name!r} "
                f"({first.source or 'added from memory'}). Put the files back, or pass skip_missing=True."
            )
        entries = list(compress(entries, whole))
        model, files = rebuilt.model, [[str(file) for file in entry.frames or [entry.source]] for entry in entries]
        firsts = [track[0] for track in files]
        by_folder = model.cameras_in(os.path.commonpath(list(map(os.path.dirname, firsts)) or [""]), firsts)
        cameras = [
            e.camera if e.camera in model.cameras else other for e, other in zip(entries, by_folder, strict=True)
        ]
        each = [camera for camera, track in zip(cameras, files, strict=True) for _ in track]
        frames = model.embed([file for track in files for file in track], camera=each, progress=progress)
        for entry, camera, rows in zip(entries, cameras, frames.split(list(map(len, files))), strict=False):
            rows = _of_somebody(model, rows)
            moved = entry._replace(camera=camera or entry.camera, coherence=coherence_of(model, rows))
            rebuilt._extend(model.pool(rows)[None] if entry.frames else rows, [moved])
        return rebuilt

    def _extend(self, rows: torch.Tensor, entries: list[Entry]) -> None:
        with self._lock:
            self._index.add(rows)
            self._entries += entries
            self._note_rows(len(self) - len(entries))
            for entry in entries:
                self._views.pop(entry.name, None)

    def _note_rows(self, start: int) -> None:
        for row in range(start, len(self)):
            self._rows.setdefault(self._entries[row].name, []).append(row)

    def _ranked(self, queries: torch.Tensor, k: int) -> list[Ranking]:
        """Far enough down to reach another name than the first, if there is one."""
        depth = min(len(self), k + SPARE)
        rankings = self._nearest(queries, depth) if len(queries) else []
        for number, ranking in enumerate(rankings):
            names = {self._entries[row].name for _, row in ranking}
            if len(names) == 1 < len(self._rows):
                rankings[number] = self._nearest(queries[[number]], len(self._rows[names.pop()]) + 1)[0]
        return rankings

    def _matches(self, query: torch.Tensor, about: Entry, rule: Rule | None, ranking: Ranking, k: int) -> list[Match]:
        if not (ranking and query.any()):
            return []
        entries = [self._entries[row] for _, row in ranking]
        rival = next((d for (d, _), entry in zip(ranking, entries, strict=True) if entry.name != entries[0].name), 0)
        nobody = self.model.shows_nobody(torch.cat([query[None], self._index.rows([row for _, row in ranking[:k]])]))
        matches = []
        for (distance, _), entry, empty in zip(ranking, entries, (nobody[0] | nobody[1:]).tolist(), strict=False):
            cutoff = None
            if rule is not None:
                among = len(self._rows), self._distinct_views(entry.name)
                cutoff = 0.0 if empty else rule.cutoff(*among, rival, about.coherence * entry.coherence)
            accepted = cutoff is not None and distance < cutoff
            matches.append(Match(entry.name, distance, entry.source, accepted, cutoff, entry.camera))
        return matches

    def _distinct_views(self, name: str) -> float:
        if len(self._rows[name]) == 1:
            return 1
        if name not in self._views:
            rows = self._index.rows(self._rows[name])
            self._views[name] = distinct_views(len(rows), F.normalize(rows).sum(dim=0))
        return self._views[name]

    def _embedded(
        self, images: Images, camera: Cameras, color: Colour, track: bool, progress: bool
    ) -> tuple[torch.Tensor, list[Entry]]:
        """The rows, and for each an entry that has no name yet."""
        if are_embeddings(images):
            rows = self.model.checked(images).detach().cpu()
            if not torch.linalg.vector_norm(rows, dim=1).isfinite().all():
                raise ValueError("The embeddings hold NaN or infinite values.")
            sources: list[str | None] = [None] * len(rows)
            cameras = one_each(camera, len(rows))
        else:
            crops = as_list(images, color)
            cameras = one_each(self.model.cameras_in(images, crops) if camera is None else camera, len(crops))
            rows = self.model.embed(crops, camera=cameras if self.model.cameras else None, progress=progress)
            sources = [_source(crop) if isinstance(crop, str | os.PathLike) else None for crop in crops]
        if track and len(rows):
            frames = _of_somebody(self.model, rows)
            return self.model.pool(frames)[None], [
                Entry("", sources[len(rows) // 2], cameras[0], sources, coherence_of(self.model, frames))
            ]
        return rows, [Entry("", source, camera) for source, camera in zip(sources, cameras, strict=True)]

    def _nearest(self, queries: torch.Tensor, k: int) -> list[Ranking]:
        if self.model.own_distance is None:
            distances, rows = self._index.nearest(queries, k)
        else:
            items = torch.cat([block.rows for block in self._index.blocks])
            found = [self.model.distance(part, items).topk(k, largest=False) for part in queries.split(QUERIES_AT_ONCE)]
            distances, rows = torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])
        return [list(zip(*pair, strict=True)) for pair in zip(distances.tolist(), rows.tolist(), strict=True)]


def model_for(saved: Saved, file: Path, given: ZooModel | None) -> ZooModel:
    """The one that built a saved gallery."""
    if given is not None:
        require_built_with(given, saved, file)
        return given
    if (found := model_with(saved.identity, saved.model_name)) is None:
        raise FileNotFoundError(
            f"{file} was built with a model ({saved.model_name}) that is not in the zoo. If you still have those very "
            f"weights, name that model too. {_way_out(saved, file, 'model')}"
        )
    return found


def require_built_with(model: ZooModel, saved: Saved, file: Path, spelled: str = "model") -> None:
    """`spelled` is how the user would write the model in Python."""
    if identity_of(model) != saved.identity:
        raise ValueError(
            f"{file} was built with another model ({saved.model_name}) or with earlier weights of this one, so their "
            f"embeddings cannot be compared. {_way_out(saved, file, spelled)}"
        )


def _way_out(saved: Saved, file: Path, model: str) -> str:
    """What works when the weights that built a file are gone."""
    if saved.tracker is not None:
        return "A saved tracker holds no pictures, so another model needs a new `Tracker`."
    if not any(whole := list(map(_has_files, saved.entries))):
        return "None of its entries has a file to embed again, so another model needs a new gallery."
    # Entries that are left out must not be lost with the old file.
    options, goal = ("", f"{str(file)!r}, overwrite=True") if all(whole) else (", skip_missing=True", "'new.gallery'")
    return (
        "To embed its files again with a new model, run in Python: "
        f"reid_zoo.Gallery.rebuild({str(file)!r}, {model}{options}).save({goal})"
    )


def _has_files(entry: Entry) -> bool:
    return all(file and os.path.isfile(file) for file in entry.frames or [entry.source])


def _of_somebody(model: ReIDModel, frames: torch.Tensor) -> torch.Tensor:
    """A track's frames that show a person, or all of them if none does."""
    shown = ~model.shows_nobody(frames)
    return frames[shown] if shown.any() else frames


def _source(path: StrPath) -> str:
    return os.path.abspath(os.path.expanduser(path))
