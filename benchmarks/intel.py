"""Intel's models in OpenVINO itself, with OpenCV to resize. Their files must be in $REID_ZOO_DATA/intel."""

import os
from pathlib import Path

import cv2
import numpy as np

from reid_zoo.io.detections import Detections
from reid_zoo.runtime.engines import _openvino

EMBEDDER = Path(os.environ["REID_ZOO_DATA"], "intel/reid/INT8/person-reidentification-retail-0277.xml")
DETECTOR = Path(os.environ["REID_ZOO_DATA"], "intel/detector/FP16/person-detection-0202.xml")
MODES = ("LATENCY", "THROUGHPUT")


def queue_of(file, mode):
    """It takes BGR bytes (1, H, W, 3), and a function to call with the output."""
    openvino = _openvino()
    steps = openvino.preprocess.PrePostProcessor(openvino.Core().read_model(file))
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    options = {"PERFORMANCE_HINT": mode, "ENABLE_CPU_PINNING": False}
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(steps.build(), "CPU", options))
    queue.set_callback(lambda request, done: done(request.get_output_tensor(0).data.copy()))
    return queue


class Embedder0277:
    def __init__(self, mode="LATENCY"):
        self.queue = queue_of(EMBEDDER, mode)

    def __call__(self, crops):
        """Files or BGR arrays."""
        rows = []
        for crop in crops:
            pixels = cv2.imread(crop) if isinstance(crop, str) else crop
            self.queue.start_async(cv2.resize(pixels, (128, 256))[None], rows.append)
        self.queue.wait_all()
        return rows


class Detector0202:
    def __init__(self, min_score=0.5, mode="LATENCY"):
        self.queue, self.min_score = queue_of(DETECTOR, mode), min_score

    def __call__(self, rgb):
        return self.in_all([rgb[..., ::-1]])[0]

    def in_all(self, frames):
        """BGR arrays."""
        outputs = [[] for _ in frames]
        for frame, output in zip(frames, outputs, strict=True):
            self.queue.start_async(cv2.resize(frame, (512, 512))[None], output.extend)
        self.queue.wait_all()
        found = []
        for frame, output in zip(frames, outputs, strict=True):
            rows = np.reshape(output, (-1, 7))
            rows = rows[(np.cumsum(rows[:, 0] < 0) == 0) & (rows[:, 2] >= self.min_score)]
            found.append(Detections.of(rows[:, 3:].clip(0, 1) * (frame.shape[1::-1] * 2), rows[:, 2]))
        return found
