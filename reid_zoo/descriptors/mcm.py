"""The frame descriptor of multi-channel means (Khan and Brémond, AVSS 2016), reconstructed: bin counts are ours."""

import numpy as np
import torch
import torch.nn.functional as F
from skimage.feature import hog

from reid_zoo.descriptors.colour import binned, converted, equalised
from reid_zoo.descriptors.windows import window_histograms

SIZE = (192, 64)
STRIDE, WINDOWS = 16, 33
COLOUR_BINS, ORIENTATIONS = 12, 9
MEASURES, SAMPLE_STEP = 7, 4  # of the Brownian covariance, which compares every two of a window's samples
CHANNELS = [WINDOWS * size for size in (3 * 3 * COLOUR_BINS, 4 * ORIENTATIONS, MEASURES * (MEASURES - 1) // 2)]


def describe(images: torch.Tensor) -> torch.Tensor:
    """RGB (N, 3, *SIZE) from 0 to 1 as (N, sum(CHANNELS)): colour, shape and texture, each of unit length."""
    lab = converted(np.stack([equalised(image) for image in images.permute(0, 2, 3, 1).numpy()]), "lab")
    gradients = np.stack([hog(image[..., 0], ORIENTATIONS, (STRIDE, STRIDE), (2, 2)) for image in lab])
    channels = spatiograms(lab), torch.from_numpy(gradients).float(), brownian_correlations(torch.from_numpy(lab))
    return torch.cat([F.normalize(channel.flatten(1)) for channel in channels], dim=1)


def spatiograms(lab: np.ndarray) -> torch.Tensor:
    """For each window, colour axis and bin: the root of its share, and that times its pixels' mean offset."""
    codes = torch.from_numpy(binned(lab, COLOUR_BINS)).movedim(3, 1).flatten(0, 1)
    y, x = torch.meshgrid([(torch.arange(side) + 0.5) / STRIDE for side in SIZE], indexing="ij")
    counts, down, across = (window_histograms(codes, COLOUR_BINS, STRIDE, weights) for weights in (None, y, x))
    rows, columns = (1 + torch.arange(windows) for windows in counts.shape[1:3])
    offsets = down / counts.clamp(min=1) - rows[:, None, None], across / counts.clamp(min=1) - columns[:, None]
    return (counts.sqrt() * torch.stack([torch.ones_like(counts), *offsets])).transpose(0, 1).reshape(len(lab), -1)


def brownian_correlations(lab: torch.Tensor) -> torch.Tensor:
    """For each window, the distance correlation (Székely and Rizzo) of every two of place, colour and gradient."""
    y, x = torch.meshgrid([torch.arange(float(side)) for side in SIZE], indexing="ij")
    slopes = [slope.abs() for slope in torch.gradient(lab[..., 0], dim=(1, 2))]
    measures = F.avg_pool2d(torch.stack(torch.broadcast_tensors(y, x, *lab.unbind(3), *slopes), dim=1), SAMPLE_STEP)
    windows = F.unfold(measures, 2 * STRIDE // SAMPLE_STEP, stride=STRIDE // SAMPLE_STEP)
    first, second = torch.triu_indices(MEASURES, MEASURES, offset=1)
    correlations = []
    for samples in windows.mT.unflatten(2, (MEASURES, -1)).contiguous():  # an image's pairs fit the processor's cache
        gaps = (samples[..., None] - samples[..., None, :]).abs_()
        means = gaps.mean(dim=3, keepdim=True)
        centred = gaps.sub_(means).sub_(means.mT - means.mean(dim=2, keepdim=True)).flatten(2)
        covariance = centred @ centred.mT
        scale = covariance.diagonal(dim1=1, dim2=2).clamp(min=1e-6).rsqrt()
        correlations.append(covariance[:, first, second] * scale[:, first] * scale[:, second])
    return torch.stack(correlations).clamp(min=0).sqrt()
