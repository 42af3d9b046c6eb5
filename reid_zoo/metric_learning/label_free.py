"""Pairs for KISSME without person labels (Khan and Brémond, AVSS 2016)."""

from typing import Literal, NamedTuple

import torch

from reid_zoo.metric_learning.linear import Scatters, group_means, outer_sum

Negatives = Literal["farthest", "sampled"]

MODE_BINS = 64


class Pairs(NamedTuple):
    """Tracks taken to show different people, and what they were chosen from."""

    tracks: torch.Tensor  # (P, 2)
    distances: torch.Tensor  # (P,)
    candidates: torch.Tensor  # the distances of all pairs that could have been chosen
    mode: float


def distant_pairs(distances: torch.Tensor, cameras: torch.Tensor, per_track: int, how: Negatives, seed: int) -> Pairs:
    """For each track, partners in other cameras from beyond the mode of the `distances` (T, T).

    Nearly all pairs show two people, so the mode is theirs, and true matches lie on its near side. "sampled" draws
    partners in proportion to how far beyond the mode they are.
    """
    allowed = cameras[:, None] != cameras
    candidates = distances[allowed.triu()]
    if not len(candidates):
        raise ValueError("Label-free KISSME needs at least two tracks.")
    counts, edges = candidates.histogram(MODE_BINS)
    smoothed = torch.conv1d(counts[None], torch.tensor([[[1.0, 4, 6, 4, 1]]]), padding=2)[0]
    mode = float(edges[smoothed.argmax() :][:2].mean())
    beyond = (distances - mode).clamp(min=0) * allowed
    if how == "sampled":  # the largest of weight over exponential noise are a weighted draw without replacement
        beyond = beyond / torch.empty_like(beyond).exponential_(generator=torch.Generator().manual_seed(seed))
    strengths, partners = beyond.topk(min(per_track, len(beyond)), dim=1)
    tracks = torch.stack([torch.arange(len(beyond))[:, None].expand_as(partners), partners], dim=2)[strengths > 0]
    if not len(tracks):
        raise ValueError("No two tracks are farther apart than is usual, so none can be taken for different people.")
    return Pairs(tracks, distances[tracks[:, 0], tracks[:, 1]], candidates, mode)


def with_camera_offsets(scatters: Scatters, frames: torch.Tensor, cameras: torch.Tensor) -> Scatters:
    """Our addition. No track shows how a person changes between cameras, but the cameras' mean frames do."""
    means = group_means(frames.double(), cameras)
    return scatters._replace(same=scatters.same + 2 * outer_sum(means, means.mean(dim=0)) / max(1, len(means) - 1))


def track_scatters(frames: torch.Tensor, tracks: torch.Tensor, pairs: torch.Tensor) -> Scatters:
    """Over every two frames within a paired track, and every two across a pair. `tracks` (N,) numbers the frames'."""
    frames, sizes = frames.double(), tracks.bincount().double()
    means = group_means(frames, tracks)
    deviations, uses = frames - means[tracks], pairs.flatten().bincount(minlength=len(sizes))
    paired = (uses > 0) & (sizes > 1)
    if not paired.any():
        raise ValueError("Label-free KISSME learns from the frames within tracks, but no track has two.")

    def within(weights: torch.Tensor) -> torch.Tensor:
        return outer_sum(deviations * weights[tracks, None].sqrt())

    same = within(2 * paired / (sizes - 1).clamp(min=1)) / paired.sum()
    return Scatters(same, (within(uses / sizes) + outer_sum(means[pairs[:, 0]] - means[pairs[:, 1]])) / len(pairs))
