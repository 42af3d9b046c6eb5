"""Object-detection models of transformers."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid_zoo.extras import pretrained
from reid_zoo.files import StrPath
from reid_zoo.io.detections import Detections

LONGEST_SIDE = 960  # larger frames are shrunk; smaller ones stay as they are
MIN_SCORE, MIN_SIGMOID_SCORE = 0.9, 0.5  # detectors with a class for "no object" are far surer of themselves
OVERLAP = 0.6  # from which two boxes are one


class HubDetector:
    """A detector of transformers, from the Hub or a folder. It is loaded when it is first needed."""

    def __init__(self, name: StrPath, device: torch.device, min_score: float | None = None) -> None:
        self.name, self.device, self.min_score = str(name), device, min_score

    def key(self) -> Any:
        """A value that differs wherever its boxes may."""
        files = sorted(Path(self.name).glob("*")) if Path(self.name).is_dir() else []
        return self.name, [file.stat().st_mtime_ns for file in files], self.min_score

    @cached_property
    def _loaded(self) -> tuple[Any, Any, torch.Tensor]:
        processor = pretrained("AutoImageProcessor", self.name, "detector")
        model = pretrained("AutoModelForObjectDetection", self.name, "detector")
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
