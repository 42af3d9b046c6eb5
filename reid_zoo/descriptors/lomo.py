"""Local maximal occurrence (Liao et al., CVPR 2015)."""

import torch
import torch.nn.functional as F

from reid_zoo.descriptors.colour import binned, converted
from reid_zoo.descriptors.windows import window_histograms

SIZE = (128, 48)
DIMENSIONS = 26_960
SCALES, STRIDE, COLOUR_BINS = 3, 5, 8
SILTP_RADII, SILTP_TOLERANCE = (3, 5), 0.3
RETINEX_SIGMAS = (20, 80)
RETINEX_RANGE = 2.0  # standard deviations on either side of the mean
GREY = (0.299, 0.587, 0.114)


def lomo(images: torch.Tensor) -> torch.Tensor:
    """RGB (N, 3, *SIZE) from 0 to 1 as (N, DIMENSIONS): colour and two textures, each of unit length."""
    hsv = converted(retinex(images).permute(0, 2, 3, 1).numpy(), "hsv")
    colours = torch.from_numpy(binned(hsv, COLOUR_BINS)).permute(0, 3, 1, 2).float()
    grey = torch.einsum("nchw,c->nhw", images, torch.tensor(GREY))[:, None]
    scales = []
    for _ in range(SCALES):
        joint = ((colours[:, 0] * COLOUR_BINS + colours[:, 1]) * COLOUR_BINS + colours[:, 2]).long()
        coded = [(joint, COLOUR_BINS**3), *((siltp(grey, radius), 3**4) for radius in SILTP_RADII)]
        scales.append([window_histograms(codes, bins, STRIDE).amax(dim=2).flatten(1) for codes, bins in coded])
        colours, grey = F.avg_pool2d(colours, 2).floor(), F.avg_pool2d(grey, 2)
    return torch.cat([F.normalize(torch.cat(block, dim=1).log1p()) for block in zip(*scales, strict=True)], dim=1)


def retinex(images: torch.Tensor) -> torch.Tensor:
    """Each pixel's brightness relative to its surroundings, stretched to [0, 1]. Its colour stays."""
    images = images + 1 / 255
    light, (height, width) = images.mean(dim=1, keepdim=True), images.shape[2:]
    surroundings = [(_blur(height, sigma) @ light @ _blur(width, sigma).T).log() for sigma in RETINEX_SIGMAS]
    contrast = light.log() - torch.stack(surroundings).mean(dim=0)
    spread, middle = torch.std_mean(contrast, dim=(1, 2, 3), keepdim=True)
    evened = (0.5 + (contrast - middle) / (2 * RETINEX_RANGE * spread.clamp(min=1e-2))).clamp(0, 1)
    return (images * (evened / light)).clamp(0, 1)


def siltp(grey: torch.Tensor, radius: int) -> torch.Tensor:
    """Scale-invariant local ternary patterns (N, H, W) of images (N, 1, H, W): a digit for each of four neighbours."""
    height, width = grey.shape[2:]
    padded, centre = F.pad(grey, [radius] * 4, mode="replicate")[:, 0], grey[:, 0]
    codes = torch.zeros_like(centre, dtype=torch.uint8)
    for row, column in ((0, 1), (1, 0), (1, 2), (2, 1)):
        neighbour = padded.narrow(1, row * radius, height).narrow(2, column * radius, width)
        darker, brighter = neighbour < (1 - SILTP_TOLERANCE) * centre, neighbour > (1 + SILTP_TOLERANCE) * centre
        codes = 3 * codes + darker + 2 * brighter.byte()
    return codes


def _blur(side: int, sigma: float) -> torch.Tensor:
    places = torch.arange(side)
    weights = torch.exp(-(((places[:, None] - places) / sigma) ** 2) / 2)
    return F.normalize(F.threshold(weights, 1e-8, 0), p=1)  # denormal numbers would slow the product
