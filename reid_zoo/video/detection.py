"""Boxes around people: from a detector, or from the user's file."""

import csv
import hashlib
import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision.ops import nms

from reid_zoo.extras import optional
from reid_zoo.files import StrPath, cache_folder
from reid_zoo.io.boxes import as_corners
from reid_zoo.io.text import read_text
from reid_zoo.runtime.hardware import fast_half
from reid_zoo.video.reading import Footage

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
LONGEST_SIDE = 960  # larger frames are shrunk; smaller ones stay as they are
MIN_SCORE, MIN_SIGMOID_SCORE = 0.9, 0.5  # detectors with a class for "no object" are far surer of themselves
DOUBLE = 0.6  # the overlap from which two boxes are one
MIN_HEIGHT = 32  # pixels; from fewer, nobody can be recognised
MIN_GIVEN_SCORE = 0.3
NO_HINT = -1


class Detections(NamedTuple):
    boxes: np.ndarray  # (N, 4): left, top, right, bottom
    hints: np.ndarray  # (N,): another tracker's numbers, or NO_HINT

    @classmethod
    def of(cls, boxes: Any) -> "Detections":
        corners = np.asarray(boxes, np.float64).reshape(-1, 4)
        return cls(corners, np.full(len(corners), NO_HINT))


class Detector:
    """An object-detection model of transformers, from the Hub or a folder. It is loaded when it is first needed."""

    def __init__(self, name: StrPath, device: torch.device) -> None:
        self.name, self.device = str(name), device

    @cached_property
    def _loaded(self) -> tuple[Any, Any, torch.Tensor]:
        transformers = optional("transformers", "video")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(self.name, trust_remote_code=False)
            model = transformers.AutoModelForObjectDetection.from_pretrained(self.name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot load the detector {self.name}: {str(error).splitlines()[0]}") from error
        people = [n for n, label in model.config.id2label.items() if label.casefold() in ("person", "pedestrian")]
        if not people:
            raise ValueError(f"The detector {self.name} has no class called person or pedestrian.")
        return processor, model.to(self.device, memory_format=torch.channels_last).eval(), torch.tensor(people)

    @torch.no_grad()
    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Left, top, right, bottom and score (N, 5) of the people in an RGB frame."""
        processor, model, people = self._loaded
        size, longest = {}, min(LONGEST_SIDE, max(frame.shape))
        if processor.size.get("shortest_edge"):  # it takes any size, and would enlarge a frame several times
            size["size"] = {"shortest_edge": longest, "longest_edge": longest}
        pixels = processor(torch.tensor(frame).permute(2, 0, 1), return_tensors="pt", **size).to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=fast_half(self.device)):
            output = model(**pixels)
        output.logits, output.pred_boxes = output.logits.float().cpu(), output.pred_boxes.float().cpu()
        score = MIN_SCORE if output.logits.shape[-1] > model.config.num_labels else MIN_SIGMOID_SCORE
        (found,) = processor.post_process_object_detection(output, score, [frame.shape[:2]])
        boxes, scores = (found[part][torch.isin(found["labels"], people)] for part in ("boxes", "scores"))
        return np.asarray(torch.cat([boxes, scores[:, None]], dim=1))


class Remembered:
    """A detector's boxes for one video. Each frame's go into the cache at once, so no run detects them twice."""

    def __init__(self, detector: Detector, footage: Footage) -> None:
        files = sorted(Path(detector.name).glob("*")) if Path(detector.name).is_dir() else []
        key = footage.stamp(), detector.name, [file.stat().st_mtime_ns for file in files], LONGEST_SIDE
        self.file = cache_folder() / "detections" / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:16]}.jsonl"
        self.file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.detector, self.known = detector, {}
        for line in self.file.read_bytes().splitlines() if self.file.exists() else ():
            with suppress(ValueError):  # the line at which a run was killed
                number, boxes = json.loads(line)
                self.known[number] = np.array(boxes)

    def __call__(self, number: int, frame: np.ndarray) -> Detections:
        if (boxes := self.known.pop(number, None)) is None:
            boxes = self.detector(frame).astype(np.float64).round(3)
            with self.file.open("a", encoding="utf-8") as output:
                output.write(f"\n{json.dumps([number, boxes.tolist()])}")
        rows = torch.from_numpy(boxes.reshape(-1, 5))
        rows = rows[rows[:, 3] - rows[:, 1] >= MIN_HEIGHT]
        return Detections.of(rows[nms(rows[:, :4], rows[:, 4], DOUBLE), :4])


def read_detections(file: StrPath, frames: int) -> dict[int, Detections]:
    """By frame number, from MOTChallenge rows: frame, track or -1, left, top, width, height, and perhaps a score."""
    rows = _numbers(file := Path(file).expanduser())
    if len(rows) and not 1 <= rows[:, 0].min() <= rows[:, 0].max() <= frames:
        raise ValueError(
            f"{file} has frames {rows[:, 0].min():.0f} to {rows[:, 0].max():.0f}, but its video has 1 to {frames}. "
            "MOTChallenge files count frames from 1."
        )
    scores = rows[:, 6]
    if MIN_GIVEN_SCORE <= scores.max(initial=0) <= 1:  # on another scale, nobody can say what a low score is
        rows = rows[(scores >= MIN_GIVEN_SCORE) | (scores == -1)]
    try:
        corners = as_corners(rows[:, 2:6], "xywh")
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error
    by_frame = defaultdict(list)
    for row, number in enumerate(rows[:, 0].astype(int).tolist()):
        by_frame[number].append(row)
    return {number: Detections(corners[own], rows[own, 1].astype(int)) for number, own in by_frame.items()}


def _numbers(file: Path) -> np.ndarray:
    rows: list[list[float]] = []
    text = read_text(file)
    delimiter = next((mark for mark in ";\t," if mark in text), " ")
    for line, cells in enumerate(csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True), 1):
        if delimiter in ";\t":  # then a comma is a decimal sign
            cells = [cell.replace(",", ".") for cell in cells]
        if "".join(cells).strip() and (rows or re.match(r"\s*[-+\d]", cells[0])):  # a header may come first
            try:
                row = [*map(float, cells[:7]), -1][:7]
            except ValueError:
                row = []
            if len(row) < 7 or not np.isfinite(row).all() or row[0] % 1:
                raise ValueError(f"{file}, line {line}: expected frame, track, left, top, width and height as numbers.")
            rows.append(row)
    return np.array(rows, np.float64).reshape(-1, 7)
