"""MOTChallenge files, which count frames and pixels from 1."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reid_zoo.files import StrPath
from reid_zoo.io.boxes import as_corners
from reid_zoo.io.detections import NO_ID, Detections, centres
from reid_zoo.io.text import read_text

MIN_SCORE = 0.3  # where scores run from 0 to 1
NO_SCORE = -1
OUTSIDE = 0.25  # the share of boxes beyond the frame from which they belong to a larger one
COLUMNS = ("frame", "id", "left", "top", "width", "height", "score")
OPTIONAL = {"id": str(NO_ID), "score": "1"}  # and what an empty cell stands for
NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")
BOX = "(bb|bbox|box)?"
SPELLINGS = {  # without spaces, dots, dashes and underscores
    "frame": "(frame|fr|f)(id|no|num|number|idx|index)?",
    "id": "(track|tracker|object|obj|person)?(id)?|identity",
    "left": f"{BOX}(left|x|x0|x1|xmin|xtl)",
    "top": f"{BOX}(top|y|y0|y1|ymin|ytl)",
    "width": f"{BOX}(width|w)",
    "height": f"{BOX}(height|h)",
    "right": f"{BOX}(right|x2|xmax|xbr)",
    "bottom": f"{BOX}(bottom|y2|ymax|ybr)",
    "across": "cx|xc|xcent(er|re)|cent(er|re)x",
    "down": "cy|yc|ycent(er|re)|cent(er|re)y",
    "score": "(det)?(score|conf|confidence|prob)",
}
FORMS = {
    "xywh": ("left", "top", "width", "height"),
    "xyxy": ("left", "top", "right", "bottom"),
    "cxcywh": ("across", "down", "width", "height"),
}
EXPECTED = "Expected rows of numbers: frame, track or -1, left, top, width, height, and perhaps a score."


def read_detections(
    file: StrPath, frames: int, size: Sequence[int], min_score: float | None = None
) -> tuple[dict[int, Detections], int]:
    """The boxes by frame number, and how many scored too low. They must fit a video of this length and size."""
    columns = _columns(file := Path(file).expanduser())
    numbers, form = columns["frame"], next(form for form, names in FORMS.items() if columns.keys() >= set(names))
    if len(numbers) and not 1 <= numbers.min() <= numbers.max() <= frames:
        raise ValueError(
            f"{file} has frames {numbers.min():.0f} to {numbers.max():.0f}, but its video has 1 to {frames}. "
            "MOTChallenge files count frames from 1."
        )
    given = np.stack([columns[name] for name in FORMS[form]], axis=1)
    try:
        corners = as_corners(given, form) - 1  # type: ignore[arg-type]
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error
    if form == "xywh" and _seem_corners(given, size):
        raise ValueError(f"{file} seems to hold right and bottom for width and height. Head it frame,id,x1,y1,x2,y2.")
    if len(corners) and (centres(corners) > size[::-1]).any(axis=1).mean() > OUTSIDE:
        right, bottom = corners[:, 2:].max(axis=0)
        raise ValueError(
            f"The boxes of {file} reach to {right:.0f} x {bottom:.0f}, but the frames are {size[1]} x {size[0]}. "
            "They seem to be for a larger copy of the video: scale them, or track that."
        )
    scores = columns.get("score", np.ones(len(numbers)))
    scores = np.ones(len(numbers)) if (scores == NO_SCORE).all() else scores
    if min_score is None:  # on another scale, nobody can say what a low score is
        min_score = MIN_SCORE if scores.min(initial=0) >= 0 and MIN_SCORE <= scores.max(initial=0) <= 1 else -np.inf
    kept = np.flatnonzero(scores >= min_score)
    kept = kept[numbers[kept].argsort(kind="stable")]
    found, (shown, starts) = Detections.of(corners, scores, columns.get("id", NO_ID)), np.unique(numbers[kept], True)
    by_frame = zip(shown.astype(int).tolist(), np.split(kept, starts[1:]), strict=False)
    return {number: found[rows] for number, rows in by_frame}, len(scores) - len(kept)


def write_rows(file: Path, rows: np.ndarray) -> None:
    """Rows (N, 7) of frame, person, left, top, width, height and score, with pixels from 0."""
    with file.open("w") as opened:
        np.savetxt(opened, rows + np.array([0, 0, 1, 1, 0, 0, 0]), "%d,%d,%.1f,%.1f,%.1f,%.1f,%.3g,-1,-1,-1")


def _seem_corners(boxes: np.ndarray, size: Sequence[int]) -> bool:
    """Whether the widths grow with the left edges, or the boxes fit the frame only when read as corners."""
    if not len(boxes) or not (boxes[:, 2:] > boxes[:, :2]).all():
        return False
    follows = (boxes[:, 2] - boxes[:, 0]).std() < 0.5 * boxes[:, 2].std() and np.ptp(boxes[:, 0]) > 1
    spills, fits = (
        (ends > 1.1 * np.array(size[::-1])).any(axis=1).mean() for ends in (boxes[:, :2] + boxes[:, 2:], boxes[:, 2:])
    )
    return bool(follows or (spills > 0.5 and not fits))


def _columns(file: Path) -> dict[str, np.ndarray]:
    """By the header, or else in MOTChallenge's order."""
    text = read_text(file)
    if text.lstrip().startswith(("{", "[")):
        raise ValueError(f"{file} seems to be JSON. {EXPECTED}")
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    table = csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True)
    lines = [(line, cells) for line, cells in enumerate(table, 1) if "".join(cells).strip()]
    first = next((row for row, (_, cells) in enumerate(lines) if any(map(NUMBER.fullmatch, cells))), len(lines))
    above, places = lines[:first], dict(zip(COLUMNS, range(len(COLUMNS)), strict=True))
    if headers := [named for _, cells in above if (named := _header(cells))]:
        places = headers[-1]
    elif unknown := [line for line, cells in above if len([cell for cell in cells if cell]) > 4]:
        raise ValueError(f"{file}, line {unknown[-1]}: the header must name frame and box, as frame,id,x,y,w,h,conf.")
    rows = []
    for line, cells in lines[first:]:
        given = ("".join(cells[place : place + 1]) or OPTIONAL.get(name, "") for name, place in places.items())
        try:
            # After another delimiter, a comma is a decimal sign.
            row = [float(cell if delimiter == "," else cell.replace(",", ".")) for cell in given]
        except ValueError:
            row = [np.nan]
        if not np.isfinite(row).all() or row[0] % 1:
            raise ValueError(f"{file}, line {line} cannot be read. {EXPECTED}")
        rows.append(row)
    return dict(zip(places, np.array(rows, np.float64).reshape(-1, len(places)).T, strict=True))


def _header(cells: Sequence[str]) -> dict[str, int]:
    """Each known column's place, the frame's first; or nothing unless they hold a frame and a box."""
    names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    if "x0" in names:  # then x1 is the far corner
        names = [{"x1": "x2", "y1": "y2"}.get(name, name) for name in names]
    found = {
        c: [n for n, name in enumerate(names) if name and re.fullmatch(spelt, name)] for c, spelt in SPELLINGS.items()
    }
    places = {column: own[0] for column, own in found.items() if own}
    form = next((own for own in reversed(FORMS.values()) if places.keys() >= {"frame", *own}), None)
    return (
        {}
        if form is None
        else {name: place for name, place in places.items() if name in ("frame", "id", "score", *form)}
    )
