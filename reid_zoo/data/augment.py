"""Augmentation of whole batches, on whichever device holds them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

ERASED_AREA = (0.02, 0.4)
ERASED_LOG_ASPECT = (-1.2, 1.2)
GREY = 127.5
BLUR_FACTOR = 3


@dataclass(frozen=True)
class Augmentation:
    """Random changes, drawn anew for each image.

    Args:
        flip: Chance of mirroring.
        shift: Largest move, as a share of the height and of the width.
        zoom: Largest change of scale, as a share.
        stretch: Largest further change of the width alone, as a share.
        brightness: Largest change of brightness, as a share.
        contrast: Largest change of contrast, as a share.
        colour: Largest change of each of R, G and B on its own, as a share.
        erase: Chance of painting a rectangle grey.
        saturation: Largest change of saturation, as a share.
        relight: Chance that brightness, contrast, colour and saturation change at all.
        blur: Chance of losing detail, down to that of a crop a third the size.
    """

    flip: float = 0.5
    shift: float = 0.05
    zoom: float = 0.0
    brightness: float = 0.0
    contrast: float = 0.0
    erase: float = 0.0
    stretch: float = 0.0
    colour: float = 0.0
    saturation: float = 0.0
    relight: float = 1.0
    blur: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 1:
                raise ValueError(f"The augmentation's {name} must be between 0 and 1, not {value}.")

    def __call__(self, images: torch.Tensor, geometry: torch.Tensor | None = None) -> torch.Tensor:
        """Turn RGB (N, 3, H, W) into changed float32 images, still in [0, 255]. `geometry` is by default drawn."""
        images = warp(images.float(), self.draw_geometry(images) if geometry is None else geometry)
        return self._erased(self._relit(self._blurred(images))).contiguous(memory_format=torch.channels_last)

    def draw_geometry(self, images: torch.Tensor) -> torch.Tensor:
        """An affine map (N, 2, 3) for each image, from output to input, in coordinates from -1 to 1."""
        height, width = images.shape[2:]
        scale = 1 + uniform(images, -self.zoom, self.zoom)
        mirror = torch.where(uniform(images, 0, 1) < self.flip, -1, 1)
        # Moves by whole pixels do not blur.
        x, y = (2 * (uniform(images, -self.shift, self.shift) * side).round() / side for side in (width, height))
        stretch = 1 + uniform(images, -self.stretch, self.stretch) if self.stretch else 1
        zero = torch.zeros_like(x)
        return torch.stack([scale * stretch * mirror, zero, x, zero, scale, y], dim=1).view(-1, 2, 3)

    def _blurred(self, images: torch.Tensor) -> torch.Tensor:
        if not self.blur:
            return images
        small = F.avg_pool2d(images, BLUR_FACTOR, ceil_mode=True)
        amount = (uniform(images, 0, 1) < self.blur) * uniform(images, 0.5, 1)
        return images.lerp(F.interpolate(small, images.shape[2:], mode="bilinear"), amount)

    def _relit(self, images: torch.Tensor) -> torch.Tensor:
        chosen = uniform(images, 0, 1) < self.relight if self.relight < 1 else 1

        def factor(largest: float, channels: int = 1) -> torch.Tensor:
            return 1 + chosen * uniform(images, -largest, largest, channels)

        brightness, contrast = factor(self.brightness), factor(self.contrast)
        if self.colour:
            brightness = brightness * factor(self.colour, channels=3)
        if self.saturation:
            images = images.mean(dim=1, keepdim=True).lerp(images, factor(self.saturation))
        mean = images.mean(dim=(1, 2, 3), keepdim=True)
        return torch.addcmul(mean * brightness * (1 - contrast), images, brightness * contrast).clamp_(0, 255)

    def _erased(self, images: torch.Tensor) -> torch.Tensor:
        if not self.erase:
            return images
        height, width = images.shape[2:]
        area = uniform(images, *ERASED_AREA) * height * width
        aspect = uniform(images, *ERASED_LOG_ASPECT).exp()
        rows = _random_span(images, (area * aspect).sqrt(), height).transpose(2, 3)
        columns = _random_span(images, (area / aspect).sqrt(), width)
        return images.masked_fill_((uniform(images, 0, 1) < self.erase) & rows & columns, GREY)


def warp(images: torch.Tensor, geometry: torch.Tensor) -> torch.Tensor:
    """Resample float images or masks (N, C, H, W) through affine maps, repeating the border."""
    with torch.autocast(images.device.type, enabled=False):  # a half-precision grid is off by whole pixels
        grid = F.affine_grid(geometry, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def uniform(images: torch.Tensor, low: float, high: float, channels: int = 1) -> torch.Tensor:
    """A random number (N, channels, 1, 1) for each image."""
    return torch.empty(len(images), channels, 1, 1, device=images.device).uniform_(low, high)


def _random_span(images: torch.Tensor, length: torch.Tensor, side: int) -> torch.Tensor:
    length = length.clamp(max=side)
    offset = torch.arange(side, device=images.device) + 0.5 - uniform(images, 0, 1) * (side - length)
    return (offset >= 0) & (offset < length)
