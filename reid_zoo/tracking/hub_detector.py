"""Object-detection models of transformers, and a cache of their boxes, as they are slow."""

import hashlib
import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid_zoo.extras import optional
from reid_zoo.files import StrPath, cache_folder
from reid_zoo.io.detections import Detections
from reid_zoo.io.frames import Frame

LONGEST_SIDE = 960  # larger frames are shrunk; smaller ones stay as they are
MIN_SCORE, MIN_SIGMOID_SCORE = 0.9, 0.5  # detectors with a class for "no object" are far surer of themselves
OVERLAP = 0.6  # from which two boxes are one


class HubDetector:
    """A detector of transformers, from the Hub or a folder. It is loaded when it is first needed."""

    def __init__(self, name: StrPath, device: torch.device, min_score: float | None = None) -> None:
        self.name, self.device, self.min_score = str(name), device, min_score

    @cached_property
    def _loaded(self) -> tuple[Any, Any, torch.Tensor]:
        transformers = optional("transformers", "text")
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
    def __call__(self, frame: np.ndarray) -> Detections:
        """In an RGB frame."""
        processor, model, people = self._loaded
        size, longest = {}, min(LONGEST_SIDE, max(frame.shape))
        if processor.size.get("shortest_edge"):  # it takes any size, and would enlarge a frame several times
            size["size"] = {"shortest_edge": longest, "longest_edge": longest}
        pixels = processor(torch.tensor(frame.copy()).permute(2, 0, 1), return_tensors="pt", **size)
        output = model(**pixels.to(self.device))  # in float32: in bfloat16, boxes would snap to steps of several pixels
        output.logits, output.pred_boxes = output.logits.cpu(), output.pred_boxes.cpu()
        usual = MIN_SCORE if output.logits.shape[-1] > model.config.num_labels else MIN_SIGMOID_SCORE
        score = usual if self.min_score is None else self.min_score
        (found,) = processor.post_process_object_detection(output, score, [frame.shape[:2]])
        return Detections.of(found["boxes"], found["scores"])[torch.isin(found["labels"], people).numpy()].suppressed(
            OVERLAP
        )


class DetectionCache:
    """A detector's boxes for one recording. Each frame's go into the cache at once, so no run detects them twice."""

    def __init__(self, detector: HubDetector, stamp: Any) -> None:
        files = sorted(Path(detector.name).glob("*")) if Path(detector.name).is_dir() else []
        key = detector.name, [file.stat().st_mtime_ns for file in files], detector.min_score
        self.detector = detector
        self.known = {}
        self.file = cache_folder() / "detections" / f"{hashed(stamp)}{hashed(key)}.jsonl"
        self.file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        for line in self.file.read_bytes().splitlines() if self.file.exists() else ():
            with suppress(ValueError):  # the line at which a run was killed
                number, boxes, scores = json.loads(line)
                self.known[number] = boxes, scores

    def __call__(self, frame: Frame) -> Detections:
        if (known := self.known.pop(frame.number, None)) is None:
            found = self.detector(frame.pixels)
            known = found.boxes.round(3).tolist(), found.scores.round(4).tolist()
            with self.file.open("a", encoding="utf-8") as output:
                output.write(f"\n{json.dumps([frame.number, *known])}")
        return Detections.of(*known)


def forget_detections(stamp: str) -> None:
    """Delete the cached boxes of the recording with this `hashed` stamp."""
    for file in (cache_folder() / "detections").glob(f"{stamp}*.jsonl"):
        file.unlink(missing_ok=True)


def hashed(key: Any) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:8]
