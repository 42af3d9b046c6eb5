"""Augmentation of whole batches, on whichever device holds them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from reid_zoo.data.draws import chance, donors, uniform
from reid_zoo.data.framing import reframed

ERASED_AREA = (0.02, 0.4)
ERASED_LOG_ASPECT = (-1.2, 1.2)
GREY = 127.5
BLUR_FACTOR = 3
LUMA = (0.299, 0.587, 0.114)
NECK, WAIST = (0.1, 0.2), (0.42, 0.62)  # shares of a crop's height, from its top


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
        gamma: Largest change of the tone curve's exponent, on a logarithmic scale. It counts as relighting.
        dark: Chance of dim light with sensor noise.
        grey: Chance of losing all colour, as in an infrared camera.
        partial: Chance of showing only the upper 50 to 90% of the crop.
        occlude: Chance of hiding the bottom or a side behind a piece of another crop.
        recolour: Chance of new colours for the upper body, the legs or both, in an unlabelled crop.
        splice: Chance of taking the legs from another crop, in an unlabelled crop.
        tilt: Chance of the box around a tilted person: mostly by up to 45 degrees, sometimes by up to 180.
        upper_body: Chance of a box around the upper 38 to 65% of the person.
        loose_box: Chance of a box up to 2.5 times as wide and 1.5 times as high, or a square of up to two heights.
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
    gamma: float = 0.0
    dark: float = 0.0
    grey: float = 0.0
    partial: float = 0.0
    occlude: float = 0.0
    recolour: float = 0.0
    splice: float = 0.0
    tilt: float = 0.0
    upper_body: float = 0.0
    loose_box: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 1:
                raise ValueError(f"The augmentation's {name} must be between 0 and 1, not {value}.")

    def __call__(self, images: torch.Tensor, geometry: torch.Tensor | None = None) -> torch.Tensor:
        """Turn RGB (N, 3, H, W) into changed float32 images, still in [0, 255]. `geometry` is by default drawn."""
        images = warp(images.float(), self.draw_geometry(images) if geometry is None else geometry)
        for change in (self._occluded, self._blurred, self._relit, self._darkened, self._greyed, self._erased):
            images = change(images)
        if self.reframes:
            images = reframed(images, self.tilt, self.upper_body, self.loose_box)
        return images.contiguous(memory_format=torch.channels_last)

    @property
    def reframes(self) -> bool:
        """Whether it moves the box in ways that `draw_geometry` does not describe."""
        return bool(self.tilt or self.upper_body or self.loose_box)

    def redressed(self, images: torch.Tensor) -> torch.Tensor:
        """Apply `splice` and `recolour` to uint8 images, which then show somebody new."""
        if not (self.splice or self.recolour):
            return images
        spliced, recoloured = chance(images, self.splice), chance(images, self.recolour)
        images, legs = images.float(), _below(images, WAIST)
        images = images.lerp(donors(images), spliced * legs)
        which = uniform(images, 0, 1)
        for part in ((which < 0.8) * (_below(images, NECK) - legs), (which > 0.5) * legs):
            order = uniform(images, 0, 1, channels=3).argsort(dim=1).expand_as(images)
            dyed = images.gather(1, order) * uniform(images, 0.75, 1.3, channels=3)
            images = images.lerp(dyed.clamp_(max=255), recoloured * part)
        return images.round_().byte()

    def draw_geometry(self, images: torch.Tensor) -> torch.Tensor:
        """An affine map (N, 2, 3) for each image, from output to input, in coordinates from -1 to 1."""
        height, width = images.shape[2:]
        scale = 1 + uniform(images, -self.zoom, self.zoom)
        mirror = torch.where(chance(images, self.flip), -1, 1)
        # Moves by whole pixels do not blur.
        x, y = (2 * (uniform(images, -self.shift, self.shift) * side).round() / side for side in (width, height))
        stretch = 1 + uniform(images, -self.stretch, self.stretch) if self.stretch else 1
        zero = torch.zeros_like(x)
        cut = chance(images, self.partial) * uniform(images, 0.1, 0.5) if self.partial else 0
        return torch.stack([scale * stretch * mirror, zero, x, zero, scale * (1 - cut), y - cut], dim=1).view(-1, 2, 3)

    def _occluded(self, images: torch.Tensor) -> torch.Tensor:
        if not self.occlude:
            return images
        height, width = images.shape[2:]
        side, reach = uniform(images, 0, 1), uniform(images, 0.15, 0.4)
        across = _positions(images, width)
        beside = (torch.where(side < 0.25, across, 1 - across) < reach) & (_below(images, (0, 0.4)) > 0.5)
        hidden = torch.where(side < 0.5, beside, _positions(images, height).transpose(2, 3) > 1 - reach)
        # Moved by half its size, so that a person's trunk lands at the edges.
        other = donors(images).roll((height // 2, width // 2), (2, 3))
        return other.where(chance(images, self.occlude) & hidden, images)

    def _darkened(self, images: torch.Tensor) -> torch.Tensor:
        if not self.dark:
            return images
        noise = torch.randn_like(images) * uniform(images, 0, 6)
        return (images * uniform(images, 0.2, 0.6) + noise).clamp_(0, 255).where(chance(images, self.dark), images)

    def _greyed(self, images: torch.Tensor) -> torch.Tensor:
        if not self.grey:
            return images
        luma = sum(weight * channel for weight, channel in zip(LUMA, images.split(1, dim=1), strict=True))
        return torch.where(chance(images, self.grey), luma, images)

    def _blurred(self, images: torch.Tensor) -> torch.Tensor:
        if not self.blur:
            return images
        small = F.avg_pool2d(images, BLUR_FACTOR, ceil_mode=True)
        amount = chance(images, self.blur) * uniform(images, 0.5, 1)
        return images.lerp(F.interpolate(small, images.shape[2:], mode="bilinear"), amount)

    def _relit(self, images: torch.Tensor) -> torch.Tensor:
        chosen = chance(images, self.relight) if self.relight < 1 else 1

        def factor(largest: float, channels: int = 1) -> torch.Tensor:
            return 1 + chosen * uniform(images, -largest, largest, channels)

        brightness, contrast = factor(self.brightness), factor(self.contrast)
        if self.colour:
            brightness = brightness * factor(self.colour, channels=3)
        if self.saturation:
            images = images.mean(dim=1, keepdim=True).lerp(images, factor(self.saturation))
        if self.gamma:
            images = 255 * (images / 255).clamp_(min=1e-4).pow((factor(self.gamma) - 1).exp())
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
        return images.masked_fill_(chance(images, self.erase) & rows & columns, GREY)


def warp(images: torch.Tensor, geometry: torch.Tensor) -> torch.Tensor:
    """Resample float images or masks (N, C, H, W) through affine maps, repeating the border."""
    with torch.autocast(images.device.type, enabled=False):  # a half-precision grid is off by whole pixels
        grid = F.affine_grid(geometry, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _positions(images: torch.Tensor, side: int) -> torch.Tensor:
    return ((torch.arange(side, device=images.device) + 0.5) / side).view(1, 1, 1, side)


def _below(images: torch.Tensor, span: tuple[float, float]) -> torch.Tensor:
    """Weights (N, 1, H, 1) that rise softly from 0 to 1 at a random height within `span`."""
    return (20 * (_positions(images, images.shape[2]).transpose(2, 3) - uniform(images, *span)) + 0.5).clamp(0, 1)


def _random_span(images: torch.Tensor, length: torch.Tensor, side: int) -> torch.Tensor:
    length = length.clamp(max=side)
    offset = torch.arange(side, device=images.device) + 0.5 - uniform(images, 0, 1) * (side - length)
    return (offset >= 0) & (offset < length)
