"""mmpose as a source of joints, where the user has it."""

import numpy as np
import torch
from PIL import Image

from reid_zoo.data.body import Body
from reid_zoo.data.keypoints import likeliest_person


class MMPose:
    """Runs a top-down model on each whole crop, with no detector. It gives neither yaw nor mask.

    Args:
        model: An alias, a config's name or a config file, as `MMPoseInferencer` takes it.
        weights: A checkpoint file. Without one, mmpose downloads the model's own.
        device: By default mmpose's choice.
    """

    def __init__(self, model: str, weights: str | None, device: str | None) -> None:
        try:
            from mmpose.apis import MMPoseInferencer
        except ImportError as error:
            raise ModuleNotFoundError(
                f"mmpose does not import here ({error}). Run it in an environment of its own with --pred-out-dir, "
                "and give that folder as --model.keypoints; or use the zoo's own estimator, pose."
            ) from error
        self.inferencer = MMPoseInferencer(pose2d=model, pose2d_weights=weights, device=device, det_model="whole_image")

    def __call__(self, crop: Image.Image) -> Body:
        bgr = np.ascontiguousarray(np.asarray(crop)[..., ::-1])
        return likeliest_person(next(self.inferencer(bgr))["predictions"][0], torch.tensor(crop.size))
