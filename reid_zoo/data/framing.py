"""Boxes as detectors really give them: around a tilted person, around an upper body, or far too large."""

import torch
import torch.nn.functional as F

from reid_zoo.data.draws import chance, donors, uniform

SMALL_TILT, SMALL_TILTS, QUARTER_TURNS = 45, 0.55, 0.3  # degrees; then shares of the tilts, the rest being of any angle
UPPER_BODY = (0.38, 0.65)  # of the height
WIDER, TALLER = (1.1, 2.5), (1.0, 1.5)
SQUARES, SQUARE_SIDE = 0.2, (1.0, 2.0)  # their share of the loose boxes, and their side in heights
OFF_CENTRE = 0.5  # of the room that a loose box leaves


def reframed(images: torch.Tensor, tilt: float, upper_body: float, loose: float) -> torch.Tensor:
    """Float RGB images (N, 3, H, W), with each kind of box at its chance. The others stay exactly as they are."""
    height, width = images.shape[2:]
    aspect = width / height
    tilted, cut, loosened = (chance(images, probability) for probability in (tilt, upper_body, loose))
    shown = torch.where(cut, uniform(images, *UPPER_BODY), 1)
    angle = (tilted * _degrees(images)).deg2rad()
    cos, sin = angle.cos(), angle.sin()

    # Half the box's sides, where the crop is 2 high. A tilted person's box takes in some or all of the crop's corners.
    around = torch.where(sin.abs() > 0.7, 1, uniform(images, -0.5, 2).clamp(0, 1))
    across = aspect + around * (aspect * cos.abs() + shown * sin.abs() - aspect)
    down = shown + around * (aspect * sin.abs() + shown * cos.abs() - shown)
    square, side = chance(images, SQUARES), torch.maximum(across, down) * uniform(images, *SQUARE_SIDE)
    wide = torch.where(square, side, across * uniform(images, *WIDER)).where(loosened, across)
    high = torch.where(square, side, down * uniform(images, *TALLER)).where(loosened, down)
    x, y = (room * uniform(images, -OFF_CENTRE, OFF_CENTRE) for room in (wide - across, high - down))

    to_x = [part / aspect for part in (cos * wide, -sin * high, cos * x - sin * y)]
    to_y = [sin * wide, cos * high, sin * x + cos * y + shown - 1]
    boxed = _sampled(images, torch.stack([*to_x, *to_y], dim=1).view(-1, 2, 3))
    return boxed.where(tilted | cut | loosened, images)


def _degrees(images: torch.Tensor) -> torch.Tensor:
    kind, anywhere = uniform(images, 0, 1), uniform(images, -180, 180)
    quarter_turn = 90 * (uniform(images, 1, 4).floor() + uniform(images, -0.15, 0.15) * chance(images, 0.5))
    large = torch.where(kind < SMALL_TILTS + QUARTER_TURNS, quarter_turn, anywhere)
    return torch.where(kind < SMALL_TILTS, anywhere * SMALL_TILT / 180, large)


def _sampled(images: torch.Tensor, geometry: torch.Tensor) -> torch.Tensor:
    """What lies outside a crop is made up in several ways, so that no kind of padding means anything."""
    count, _, height, width = images.shape
    with torch.autocast(images.device.type, enabled=False):
        # Twice as fine across, as a loose or lying person shrinks there, and a real resize would not alias.
        grid = F.affine_grid(geometry, [count, 3, height, 2 * width], align_corners=False)
        inside = F.avg_pool2d((grid.abs() <= 1).all(dim=3)[:, None].float(), (1, 2))
        stretched = F.avg_pool2d(F.grid_sample(images, grid, padding_mode="border", align_corners=False), (1, 2))
    kind = uniform(images, 0, 1)
    outside = torch.where(kind < 0.3, stretched, torch.where(kind < 0.6, _paint(images), _scenery(donors(images))))
    return outside.lerp(stretched, inside)


def _paint(images: torch.Tensor) -> torch.Tensor:
    """Black, a grey, white, or the crop's mean colour."""
    shade = uniform(images, -170, 300).clamp(0, 255)
    return images.mean(dim=(2, 3), keepdim=True).where(chance(images, 0.25), shade)


def _scenery(images: torch.Tensor) -> torch.Tensor:
    """Each crop's left and right edges, which mostly show its background, side by side and mirrored."""
    edge = max(1, images.shape[3] // 6)
    edges = torch.cat([images[..., :edge], images[..., -edge:]], dim=3)
    return F.interpolate(torch.cat([edges, edges.flip(3)] * 2, dim=3), images.shape[2:], mode="bilinear")
