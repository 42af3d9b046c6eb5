"""KISSME (Köstinger et al., CVPR 2012)."""

import torch

from reid_zoo.metric_learning.linear import Scatters, as_map, ridged


def kissme(scatters: Scatters, regularisation: float) -> torch.Tensor:
    """The map (D, k) of the metric Σ_same⁻¹ - Σ_different⁻¹.

    Both gain `regularisation` times the mean variance between people, which keeps singular ones invertible.
    """
    ridge = regularisation * scatters.different.diagonal().mean().clamp(min=1e-12)
    same, different = (torch.linalg.inv(ridged(scatter, ridge)) for scatter in scatters)
    return as_map(same - different)
