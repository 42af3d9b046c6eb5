"""A rendered benchmark that needs no download."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from filelock import FileLock

from reid_zoo.data import body
from reid_zoo.data.module import MIN_PEOPLE, ReIDDataModule
from reid_zoo.data.rendering import HEIGHT, WIDTH, Body, Camera, Outfit, render
from reid_zoo.data.samples import Protocol, Sample, Split
from reid_zoo.files import atomic, cache_folder
from reid_zoo.progress import progress_bar

VERSION = 1  # part of the folder's name, so that a change to the renderer never meets old pictures
TRUTH = "truth.npz"


class Truth(NamedTuple):
    """What the renderer knows of each of N images."""

    paths: list[str]
    joints: np.ndarray  # (N, 17, 2): x and y in pixels, in COCO's order
    yaw: np.ndarray  # (N,): degrees in [-180, 180); 0 faces the camera, 90 the picture's right
    masks: np.ndarray  # (N, H, W): true on the person


@dataclass(eq=False)
class Synthetic(ReIDDataModule):
    """Each person walks past each camera once in each outfit. Half of the people are for the test.

    A track's first frame is a query and its others are in the gallery. Pictures are drawn once, below `root` or in
    the cache.

    Args:
        people: Training and test people together.
        outfits: For each person.
        cameras: Each has its own background, colour cast and blur.
        frames: In each track.
        seed: Decides every body, outfit and picture.
    """

    name = "synthetic"
    terms = "Figures rendered by reid_zoo; no real person is shown."

    people: int = 48
    outfits: int = 2
    cameras: int = 3
    frames: int = 4
    seed: int = 0

    @property
    def source(self) -> str:
        return f"{self.name}-{self.seed}"

    @cached_property
    def folder(self) -> Path:
        if self.people < 2 * MIN_PEOPLE or min(self.outfits, self.cameras, self.frames) < 2 or self.seed < 0:
            raise ValueError("synthetic needs at least 4 people, 2 outfits, 2 cameras, 2 frames and a seed from 0.")
        parent = Path(self.root).expanduser() if self.root else cache_folder()
        folder = parent / f"{self.source}-v{VERSION}-{self.people}x{self.outfits}x{self.cameras}x{self.frames}"
        if not folder.exists():
            parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):  # of several processes, one draws
                if not folder.exists():
                    with atomic(folder) as draft:
                        self._draw(draft)
        return folder

    def list_splits(self) -> list[Split]:
        parts: dict[str, list[Sample]] = {"train": [], "query": [], "gallery": []}
        for person, outfit, camera, frame in product(*map(range, self._shape())):
            file = self._file(person, outfit, camera, frame)
            parts[file.parent.name].append(
                Sample(str(self.folder / file), f"{person:04}", str(camera), str(outfit), "1")
            )
        train, query, gallery = parts.values()
        protocols = [Protocol(s, query, gallery, s) for s in ("clothes-changing", "general", "same-clothes")]
        tracks = Protocol("general-tracks", query + gallery, query + gallery, by_track=True)
        return [Split(train, [*protocols, tracks])]

    def truth(self) -> Truth:
        paths = [str(self.folder / self._file(*index)) for index in product(*map(range, self._shape()))]
        with np.load(self.folder / TRUTH) as saved:
            return Truth(paths, saved["joints"], saved["yaw"], saved["masks"])

    def bodies(self, paths: list[str]) -> body.Body:
        """The truth about some of the images, in the units that the zoo computes with."""
        truth = self.truth()
        row_of = {path: row for row, path in enumerate(truth.paths)}
        joints, yaw, masks = (torch.from_numpy(part[[row_of[path] for path in paths]]).float() for part in truth[1:])
        joints = body.from_pixels(joints, torch.tensor([[WIDTH, HEIGHT]]))
        return body.Body(joints, torch.ones(joints.shape[:2]), yaw, F.adaptive_avg_pool2d(masks, body.MASK_SIZE))

    def _shape(self) -> tuple[int, int, int, int]:
        return self.people, self.outfits, self.cameras, self.frames

    def _file(self, person: int, outfit: int, camera: int, frame: int) -> Path:
        # Odd people are for the test whatever the size, so that no size trains on another's test people.
        part = "train" if person % 2 == 0 else "gallery" if frame else "query"
        return Path(part, f"{person:04}_{outfit}_c{camera}_{frame:02}.png")

    def _draw(self, folder: Path) -> None:
        for part in ("train", "query", "gallery"):
            (folder / part).mkdir(parents=True)
        cameras = [Camera.random(np.random.default_rng([self.seed, 0, n])) for n in range(self.cameras)]
        joints, yaws, masks = [], [], []
        for person in progress_bar(range(self.people), self.people, "Rendering"):
            rng = np.random.default_rng([self.seed, 1, person])
            body = Body.random(rng)
            outfits = [Outfit.random(rng) for _ in range(self.outfits)]
            for outfit, camera in product(range(self.outfits), range(self.cameras)):
                heading, turn, phase = rng.uniform((-180, -10, 0), (180, 10, 2 * np.pi))
                for frame in range(self.frames):
                    yaw = (heading + frame * turn + 180) % 360 - 180
                    drawn = render(body, outfits[outfit], cameras[camera], yaw, phase + 0.8 * frame, rng)
                    drawn.image.save(folder / self._file(person, outfit, camera, frame), compress_level=1)
                    joints.append(drawn.joints)
                    yaws.append(yaw)
                    masks.append(drawn.mask)
        np.savez_compressed(folder / TRUTH, joints=np.array(joints, "f"), yaw=np.array(yaws, "f"), masks=masks)
