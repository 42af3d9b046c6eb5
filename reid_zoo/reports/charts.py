"""The charts of reports and runs."""

import io
from collections.abc import Iterable

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from reid_zoo.evaluation.protocols import Trial
from reid_zoo.metric_learning.label_free import Pairs

RANKS = range(1, 21)
BINS = 60


def cmc_curves(trials: Iterable[Trial]) -> Image.Image:
    curves: dict[str, list[list[float]]] = {}
    for trial in trials:
        curves.setdefault(trial.protocol, []).append([100 * trial.scores.rank(k) for k in RANKS])
    axes = _axes("Rank", "Queries with a match by then, %")
    for name, rows in curves.items():
        axes.plot(RANKS, np.mean(rows, axis=0), marker=".", label=name)
    axes.set_xticks([1, 5, 10, 15, 20])
    return _picture(axes)


def distance_histogram(same: torch.Tensor, different: torch.Tensor, threshold: float | None) -> Image.Image:
    axes = _axes("Distance", "Density")
    edges = np.histogram_bin_edges(torch.cat([same, different]).numpy(), BINS).tolist()
    for name, distances, colour in (("same person", same, "#1a7f37"), ("strangers", different, "#cf222e")):
        if len(distances):
            axes.hist(distances.numpy(), edges, density=True, alpha=0.5, color=colour, label=name)
    if threshold is not None:
        found, fooled = ((distances < threshold).float().mean() for distances in (same, different))
        axes.axvline(threshold, color="black", label=f"threshold: passes {found:.0%} and {fooled:.1%} of them")
    return _picture(axes)


def weight_histogram(weights: torch.Tensor) -> Image.Image:
    axes = _axes("Weight of the shape branch", "Features")
    axes.hist(weights.flatten().numpy(), BINS, range=(0, 1), label=f"mean {weights.mean():.2f}")
    return _picture(axes)


def chosen_pairs(pairs: Pairs) -> Image.Image:
    axes = _axes("Distance between tracks", "Pairs")
    _, edges, _ = axes.hist(pairs.candidates.numpy(), BINS, color="#9aa4b1", label="all that cross cameras")
    once = dict(zip(map(frozenset, pairs.tracks.tolist()), pairs.distances.tolist(), strict=True))
    axes.hist(list(once.values()), edges.tolist(), color="#cf222e", label="taken as different people")
    axes.axvline(pairs.mode, color="black", label="mode")
    return _picture(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure((5.6, 3.4), dpi=150, layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _picture(axes: Axes) -> Image.Image:
    axes.legend(frameon=False, fontsize="small", ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(png := io.BytesIO(), format="png")
    return Image.open(png).convert("RGB")
