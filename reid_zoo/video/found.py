"""What `track` returns, and the folder that it becomes."""

import base64
import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reid_zoo.files import StrPath
from reid_zoo.io.text import as_text
from reid_zoo.reports.page import write_page
from reid_zoo.video.folder import CROPS, PAGE, VISITS, result_folder, rows_file, stems_of, video_file
from reid_zoo.video.following import Track
from reid_zoo.video.paths import Visit
from reid_zoo.video.pictures import colour_of, write_annotated, write_crops
from reid_zoo.video.reading import Footage

SHOWN_CROPS = 4
USUAL_BAR, WIDEST = 50, 100_000  # pixels


class Portrait(NamedTuple):
    quality: float
    camera: str
    jpeg: bytes


@dataclass(eq=False)
class Found:
    """People are numbered from 1, alike in all cameras."""

    boxes: dict[str, np.ndarray] = field(repr=False)  # by camera (N, 6): frame from 1, person, left, top, width, height
    visits: list[Visit]
    names: dict[int, str]  # of those whom the gallery knew
    portraits: dict[int, list[Portrait]] = field(repr=False)
    tracks: dict[str, list[Track]] = field(repr=False)
    footage: dict[str, Footage] = field(repr=False)

    def save(self, folder: StrPath, *, crops: bool = False, videos: bool = False, overwrite: bool = False) -> Path:
        """Write a MOTChallenge file a camera, visits.csv and index.html; if asked, crops and annotated videos.

        What is new is private to its owner. `overwrite` replaces an earlier result, and never a file of yours.
        """
        folder, stems = Path(folder).expanduser(), stems_of(self.boxes)
        with result_folder(folder, self.boxes, crops=crops, videos=videos, overwrite=overwrite) as draft:
            for camera, rows in self.boxes.items():
                with (draft / rows_file(stems[camera])).open("w") as file:
                    np.savetxt(file, rows, "%d,%d,%.1f,%.1f,%.1f,%.1f,1,-1,-1,-1")
                if crops:
                    write_crops(draft / CROPS / stems[camera], self.footage[camera], self.tracks[camera])
                if videos:
                    write_annotated(draft / video_file(stems[camera]), self.footage[camera], rows, self.names)
            self._write_visits(draft / VISITS)
            self.write_page(draft / PAGE)
        return folder

    def write_page(self, file: StrPath, *, overwrite: bool = False) -> None:
        visits: dict[int, list[Visit]] = {person: [] for person in sorted(self.portraits)}
        for visit in self.visits:
            visits[visit.person].append(visit)
        write_page(
            file,
            "tracks.html",
            overwrite=overwrite,
            title=f"{len(visits)} {'person' if len(visits) == 1 else 'people'} in {', '.join(self.footage)}",
            timelines=[self._timeline(camera) for camera in self.footage],
            people={person: (_best(self.portraits[person]), own) for person, own in visits.items()},
            names=self.names,
            colour=colour_of,
            clock=_clock,
        )

    def _timeline(self, camera: str) -> dict[str, Any]:
        """Each visit goes into the first lane that is free."""
        length, bars = max(float(self.footage[camera].times[-1]), 1e-3), []
        free_from: list[float] = []
        for visit in sorted((v for v in self.visits if v.camera == camera), key=lambda v: v.start):
            lane = next((n for n, time in enumerate(free_from) if time < visit.start), len(free_from))
            free_from[lane : lane + 1] = [visit.end]
            bars.append((visit, lane))
        usual = float(np.median([visit.end - visit.start for visit, _ in bars] or [length]))
        width = round(min(WIDEST, USUAL_BAR * length / max(usual, 1e-3)))  # at least; a long video scrolls
        return {"camera": camera, "length": length, "width": width, "lanes": max(1, len(free_from)), "bars": bars}

    def _write_visits(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
            table = csv.writer(file)
            table.writerow([*Visit._fields, *(["name"] if self.names else [])])
            for person, camera, start, end in self.visits:
                name = [as_text(self.names.get(person, ""))] if self.names else []
                table.writerow([person, as_text(camera), f"{start:.3f}", f"{end:.3f}", *name])


def _best(portraits: Sequence[Portrait]) -> list[tuple[str, str]]:
    """Each camera's best before any camera's second best, as camera and data address."""
    ranked = sorted(portraits, reverse=True)
    firsts = {portrait.camera: portrait for portrait in reversed(ranked)}.values()
    chosen = list(dict.fromkeys([*sorted(firsts, reverse=True), *ranked]))[:SHOWN_CROPS]
    return [(p.camera, f"data:image/jpeg;base64,{base64.b64encode(p.jpeg).decode()}") for p in chosen]


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
