"""Taking out of an embedding what tells the training cameras apart, as other cameras differ in like directions."""

from collections.abc import Sequence

import torch

from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import grouped
from reid_zoo.networks.neck import NeckedModel

CROPS_A_CAMERA, FEWEST_CROPS = 400, 50  # the mean of fewer says more about their people


def project_out_cameras(model: NeckedModel, sets: Sequence[ReIDDataModule]) -> None:
    """Change its linear map, so that the mean embedding of each camera is 0. A set without cameras counts as one."""
    cameras = {
        (one.source, camera): samples
        for one in sets
        if one.kind != "nobody"
        for camera, samples in grouped(one.fitting.train, lambda sample: sample.camera).items()
    }
    shown = [own[:: 1 + len(own) // CROPS_A_CAMERA] for own in cameras.values() if len(own) >= FEWEST_CROPS]
    if shown and (matrix := model.linear_map) is not None:
        means = torch.stack([model.embed([sample.path for sample in own]).mean(dim=0) for own in shown])
        axes = torch.linalg.qr(means[:, : len(matrix)].T).Q.to(matrix)
        matrix -= matrix @ axes @ axes.T
