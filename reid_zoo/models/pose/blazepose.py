"""BlazePose (Bazarevsky et al., 2020), run from its TensorFlow Lite file to label crops."""

import os
import zipfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps

from reid_zoo.data.body import MASK_SIZE, Body
from reid_zoo.extras import optional
from reid_zoo.files import StrPath

IN_WHEEL = "mediapipe/modules/pose_landmark/pose_landmark_full.tflite"
CANVAS, PERSON = 256, 224
COCO_LANDMARKS = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
LEFT_OF_TRUNK, RIGHT_OF_TRUNK = [11, 23], [12, 24]
MIRROR = torch.tensor([[[-1.0, 0, 0], [0, 1, 0]]])
DISAGREEMENT = 0.1  # of the crop's height; two passes this far apart keep a third of their confidence


class BlazePose:
    """Averages each crop with its mirror image, and trusts a joint only as far as the two agree.

    Args:
        weights: `pose_landmark_full.tflite`, or the wheel of mediapipe 0.10.21 that holds it.
    """

    def __init__(self, weights: StrPath) -> None:
        litert = optional("ai_edge_litert.interpreter", "blazepose")
        try:
            file = zipfile.Path(weights, IN_WHEEL) if os.fspath(weights).endswith(".whl") else Path(weights)
            self.network = litert.Interpreter(model_content=file.read_bytes(), num_threads=torch.get_num_threads())
            self.network.allocate_tensors()
        except (ValueError, KeyError, zipfile.BadZipFile) as error:
            raise ValueError(f"{weights} does not hold BlazePose's {Path(IN_WHEEL).name}: {error}") from error
        self.outputs = {output["name"]: output["index"] for output in self.network.get_output_details()}

    def __call__(self, crop: Image.Image) -> Body:
        first, second = self._once(crop), self._once(ImageOps.mirror(crop)).warped(MIRROR)
        gap = ((first.joints - second.joints) * torch.tensor([crop.width / crop.height, 1]) / 2).norm(dim=2)
        confidence = torch.minimum(first.confidence, second.confidence) * torch.exp(-((gap / DISAGREEMENT) ** 2))
        direction = torch.exp(1j * first.yaw.deg2rad()) + torch.exp(1j * second.yaw.deg2rad())
        yaw = direction.angle().rad2deg().where(direction.abs() > 1, torch.nan)
        return Body((first.joints + second.joints) / 2, confidence, yaw, (first.mask + second.mask) / 2)

    def _once(self, crop: Image.Image) -> Body:
        crop = ImageOps.contain(crop, (PERSON, PERSON), Image.Resampling.BILINEAR)
        left, top = (CANVAS - crop.width) // 2, (CANVAS - crop.height) // 2
        canvas = np.zeros((1, CANVAS, CANVAS, 3), np.float32)
        canvas[0, top : top + crop.height, left : left + crop.width] = np.asarray(crop) / 255
        self.network.set_tensor(self.network.get_input_details()[0]["index"], canvas)
        self.network.invoke()
        landmarks, present, logits, world = (
            torch.from_numpy(self.network.get_tensor(self.outputs[f"Identity{n}"])) for n in ("", "_1", "_2", "_4")
        )
        if present < 0.5:
            return Body.unknown(1)
        landmarks, world = landmarks.view(1, -1, 5)[:, COCO_LANDMARKS], world.view(-1, 3)
        joints = 2 * (landmarks[..., :2] - torch.tensor([left, top])) / torch.tensor(crop.size) - 1
        across = (world[LEFT_OF_TRUNK] - world[RIGHT_OF_TRUNK]).sum(dim=0)
        mask = logits[:, top : top + crop.height, left : left + crop.width, 0].sigmoid()
        return Body(
            joints,
            landmarks[..., 3].sigmoid(),
            torch.atan2(across[2:], across[:1]).rad2deg(),
            F.adaptive_avg_pool2d(mask, MASK_SIZE),
        )
