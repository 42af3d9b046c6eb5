"""`reid-zoo keypoints`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial

from PIL import Image

from reid_zoo.cli.arguments import image_paths, require_free
from reid_zoo.data.body import Body
from reid_zoo.data.keypoints import save_keypoints
from reid_zoo.io.batches import in_batches
from reid_zoo.io.images import OneImage, read_image
from reid_zoo.progress import progress_bar

AT_ONCE = 512


def keypoints(
    images: list[str],
    output: str,
    overwrite: bool,
    estimator: str,
    weights: str | None,
    mmpose_model: str,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    require_free(output, ".npz", overwrite)
    paths = image_paths(images, skip_unreadable)
    estimate: Callable[[Sequence[OneImage]], Body]
    if estimator == "blazepose":
        from reid_zoo.models.pose.blazepose import BlazePose

        if weights is None:
            raise ValueError(
                "blazepose needs --weights: the wheel that `pip download --no-deps mediapipe==0.10.21` gets."
            )
        estimate = partial(_one_by_one, BlazePose(weights))
    elif estimator == "mmpose":
        from reid_zoo.models.pose.mmpose import MMPose

        estimate = partial(_one_by_one, MMPose(mmpose_model, weights, device))
    else:
        from reid_zoo.models.pose.network import as_pose
        from reid_zoo.zoo.loading import load

        model = as_pose(load(estimator, device=device, precision=precision))
        estimate, estimator = model.bodies, model.title
    batches = in_batches(paths, AT_ONCE)
    bodies = progress_bar(map(estimate, batches), len(batches), "Estimating")
    save_keypoints(output, paths, bodies, estimator, overwrite=overwrite)
    print(f"Saved the keypoints of {len(paths)} crops in {output}", file=sys.stderr)


def _one_by_one(estimate: Callable[[Image.Image], Body], paths: Sequence[OneImage]) -> Body:
    return Body.joined(estimate(read_image(path)) for path in paths)
