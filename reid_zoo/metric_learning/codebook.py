"""The Gaussian mixture of IDE+GMM+XQDA, which replaces each frame by its likeliest component's mean."""

import warnings
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from reid_zoo.metric_learning.linear import ROWS_AT_ONCE, group_means, principal_axes

PRIOR_FRAMES = 10  # a component's variances are drawn towards the shared ones, as if by so many frames
MAX_CLUSTERED = 100_000


class Codebook(nn.Module):
    """`size` Gaussians with diagonal covariances, in the span of `components` principal axes."""

    axes: torch.Tensor
    means: torch.Tensor
    precisions: torch.Tensor
    log_shares: torch.Tensor

    def __init__(self, inputs: int, components: int, size: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(inputs, components))
        self.register_buffer("means", torch.zeros(size, components))
        self.register_buffer("precisions", torch.ones(size, components))
        self.register_buffer("log_shares", torch.zeros(size))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(N, inputs) to (N, components)."""
        with torch.autocast(frames.device.type, enabled=False):
            return self.means[self.log_joint(frames.float() @ self.axes).argmax(dim=1)]

    def log_joint(self, points: torch.Tensor) -> torch.Tensor:
        """The logarithm of weight times density (N, size), less a constant. The densities would underflow."""
        pulls = self.means * self.precisions
        squares = points.square() @ self.precisions.T - 2 * points @ pulls.T + (self.means * pulls).sum(dim=1)
        return self.log_shares + (self.precisions.log().sum(dim=1) - squares) / 2


@dataclass(frozen=True)
class Mixture:
    """How the codebook is found: k-means gives the means, and the clusters' shares the weights.

    Args:
        size: Gaussians; at most as many as there are frames.
        components: Principal axes in which they live.
        covariance: One variance for all ("shared"), one for each Gaussian ("spherical"), or one for each of its axes.
        transductive: Cluster the test images too, without their labels, as the method does.
    """

    size: int = 1000
    components: int = 128
    covariance: Literal["shared", "spherical", "diagonal"] = "shared"
    transductive: bool = True

    def __post_init__(self) -> None:
        if self.size < 2 or self.components < 1:
            raise ValueError("A mixture needs a size of at least 2, and at least 1 component.")

    def fit(self, frames: torch.Tensor, seed: int = 0) -> Codebook:
        from sklearn.cluster import KMeans  # slow to import, and only training needs it

        frames = frames[:: 1 + len(frames) // MAX_CLUSTERED]
        axes = principal_axes(frames, self.components)
        points = torch.cat([block @ axes for block in frames.split(ROWS_AT_ONCE)])
        with warnings.catch_warnings(action="ignore"):  # equal frames leave clusters empty, which are dropped
            found = KMeans(min(self.size, len(points)), random_state=seed).fit_predict(points.numpy())
        _, clusters, sizes = torch.from_numpy(found).unique(return_inverse=True, return_counts=True)
        means = group_means(points, clusters)
        variances = self._variances((points - means[clusters]).square(), clusters).expand_as(means)
        codebook = Codebook(len(axes), axes.shape[1], len(means))
        precisions = 1 / variances.clamp(min=1e-4 * float(points.var(dim=0).mean()))
        codebook.load_state_dict(
            {"axes": axes, "means": means, "precisions": precisions, "log_shares": (sizes / len(points)).log()}
        )
        return codebook

    def _variances(self, squares: torch.Tensor, clusters: torch.Tensor) -> torch.Tensor:
        if self.covariance == "shared":
            return squares.mean()
        squares = squares.mean(dim=1, keepdim=True) if self.covariance == "spherical" else squares
        sizes = clusters.bincount()[:, None]
        return torch.lerp(squares.mean(dim=0), group_means(squares, clusters), sizes / (sizes + PRIOR_FRAMES))
