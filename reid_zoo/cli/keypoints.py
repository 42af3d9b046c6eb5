"""`reid-zoo keypoints`."""

import sys
from collections.abc import Callable

from PIL import Image

from reid_zoo.cli.arguments import image_paths, require_free
from reid_zoo.data.body import Body
from reid_zoo.data.images import read_image
from reid_zoo.data.keypoints import Keypoints, save_keypoints
from reid_zoo.progress import progress_bar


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
    if estimator == "blazepose":
        from reid_zoo.models.pose.blazepose import BlazePose

        if weights is None:
            raise ValueError(
                "blazepose needs --weights: the wheel that `pip download --no-deps mediapipe==0.10.21` gets."
            )
        found = Keypoints(_one_by_one(BlazePose(weights), paths), estimator)
    elif estimator == "mmpose":
        from reid_zoo.models.pose.mmpose import MMPose

        found = Keypoints(_one_by_one(MMPose(mmpose_model, weights, device), paths), estimator)
    else:
        from reid_zoo.models.pose.network import as_pose
        from reid_zoo.zoo.catalogue import load

        model = as_pose(load(estimator, device=device, precision=precision))
        found = Keypoints(model.bodies(paths, progress=True), model.record.name or model.architecture)
    save_keypoints(output, paths, found, overwrite=overwrite)
    print(f"Saved the keypoints of {len(paths)} crops in {output}", file=sys.stderr)


def _one_by_one(estimate: Callable[[Image.Image], Body], paths: list[str]) -> Body:
    return Body.joined(estimate(read_image(path)) for path in progress_bar(paths, len(paths), "Estimating"))
