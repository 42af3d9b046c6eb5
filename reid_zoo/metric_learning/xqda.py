"""Cross-view quadratic discriminant analysis (Liao et al., CVPR 2015)."""

import scipy.linalg
import torch

from reid_zoo.metric_learning.linear import Scatters, as_map, ridged


def xqda(scatters: Scatters, regularisation: float, *, svd: bool = False) -> torch.Tensor:
    """The map (D, k) of KISSME in the subspace where people differ more than one person's images do.

    The paper finds that subspace by a generalised eigenproblem; with `svd`, it is found as the authors' code does.
    `regularisation` is added to the variances within a person as it is, so it presumes vectors of about unit length.
    """
    same, different = ridged(scatters.same, regularisation), scatters.different
    if svd:
        directions, ratios, _ = torch.linalg.svd(torch.linalg.solve(same, different))
    else:
        ratios, directions = (torch.from_numpy(part).flip(-1) for part in scipy.linalg.eigh(different, same))
    subspace = directions[:, : max(1, int((ratios > 1).sum()))]
    within, between = (torch.linalg.pinv(subspace.T @ s @ subspace, hermitian=True) for s in (same, different))
    # Where no direction separates people, the best one still ranks them.
    return subspace @ as_map(within - between if ratios[0] > 1 else within)
