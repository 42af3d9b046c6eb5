"""The directions in embedding space that a site's model plays down."""

import torch
import torch.nn.functional as F

MAX_DIRECTIONS = 256
# A direction that holds the share s of a nuisance is scaled by (1 + strength * s)^(-1/2).
CAMERA_STRENGTH = 1000
PAIR_STRENGTH = 400  # at most; the first pairs add one each


def camera_nuisance(site: torch.Tensor, cameras: torch.Tensor) -> torch.Tensor:
    """Rows for `nuisance_axes`, along the `camera_means`.

    A camera marks some crops more than others, and the mean of a few people is partly their own. Either error lies
    along the mean that was subtracted, and to lose a few directions among hundreds costs little.
    """
    return torch.cat([_scaled(rows, CAMERA_STRENGTH) for rows in (cameras - site, site[None])])


def pair_nuisance(differences: torch.Tensor, probabilities: torch.Tensor) -> torch.Tensor:
    """Rows for `nuisance_axes`, from pairs that may show one person. They fade as the true pairs become few."""
    true = float(probabilities.sum())
    return _scaled(differences * probabilities[:, None].sqrt(), PAIR_STRENGTH * true / (true + PAIR_STRENGTH))


def nuisance_axes(nuisance: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The directions (D, k) that the rows of `nuisance` span, and the share to cut from each."""
    rows = F.pad(nuisance, (0, 0, 0, 1))  # never no row
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # the CPU's alone
        _, spreads, axes = torch.svd_lowrank(rows, min(MAX_DIRECTIONS, *rows.shape), niter=4)
    return axes.contiguous(), 1 - (1 + spreads.square()).rsqrt()


def _scaled(rows: torch.Tensor, strength: float) -> torch.Tensor:
    return strength**0.5 * rows / rows.norm().clamp(min=1e-3)
