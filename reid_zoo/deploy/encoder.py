"""A model in the place of another tracker's re-identification network."""

import numpy as np

from reid_zoo.files import StrPath
from reid_zoo.io.boxes import BoxFormat
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.zoo.loading import reid_model


class Encoder:
    """What boxmot takes as `reid_model`, and what ultralytics' trackers hold as `encoder`.

    Args:
        model: A model or its name; by default the zoo's default.
        camera: For an adapted model.
    """

    def __init__(self, model: ReIDModel | StrPath | None = None, camera: str | None = None) -> None:
        self.model = reid_model(model).for_camera(camera)
        if not self.model.adaptable:
            raise ValueError(f"These trackers compare by cosine, which takes a deep model; got {self.model.title}.")
        self._rng = np.random.default_rng(0)

    def get_features(self, xyxy: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """boxmot's call: corners (N, 4) and a BGR frame to embeddings (N, D) of unit length."""
        return self._embedded(frame, xyxy, "xyxy")

    def __call__(self, frame: np.ndarray, xywh: np.ndarray) -> np.ndarray:
        """ultralytics' call, whose boxes start from the centre and may have further columns."""
        return self._embedded(frame, xywh, "cxcywh")

    def _embedded(self, frame: np.ndarray, boxes: np.ndarray, form: BoxFormat) -> np.ndarray:
        rows = self.model.embed_boxes(frame, np.asarray(boxes)[..., :4], format=form).numpy()
        # Zeros are refused. A random direction is far from every person, and from every other such box.
        empty = self.model.shows_nobody(rows).numpy()
        rows[empty] = self._rng.normal(size=(empty.sum(), rows.shape[1]))
        unit: np.ndarray = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return unit
