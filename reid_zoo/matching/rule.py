"""The one rule that says "same person", for crops, tracklets and people."""

import math
from typing import NamedTuple, Self

import torch

from reid_zoo.evaluation.calibration import FALSE_ACCEPTS
from reid_zoo.evaluation.distances import cosine_of
from reid_zoo.networks.reid import ReIDModel

FLOOR = 0.1  # of the threshold; a crop must always match itself

# The false-accept rates of tracking. The more else speaks for a match, the more strangers its look may let through.
NEXT_BOX_RATE = 1e-2  # a box that lies where a tracklet was expected
CLEAR_BOX_RATE = 3e-3  # the same, if it and the box before are in plain view
NEXT_TRACKLET_RATE = 2e-2  # a tracklet that begins where another has just ended
CLEAR_TRACKLET_RATE = 1e-3  # the same, if both were seen well, as before and after a cut to somebody else
AVERAGE_LINKAGE_RATE = 5e-3  # two groups of tracklets, by the mean cosine between their crops
CENTROID_LINKAGE_RATE = 2e-4  # and by the cosine between their means, which strangers reach more easily
OVERRULING_RATE = 1e-6  # the same, where a few of their tracklets were seen at once


class Rule(NamedTuple):
    """Strangers' distances have an exponential tail: `threshold` passes 1%, and each `slope` less a tenth as many."""

    threshold: float
    slope: float
    false_accepts: float = FALSE_ACCEPTS

    @classmethod
    def of(cls, model: ReIDModel, false_accepts: float = FALSE_ACCEPTS, cameras_known: bool = True) -> Self | None:
        """A model's rule, or None if it has no threshold. An adapted model is stricter where the camera is unknown."""
        if not 0 < false_accepts < 1:
            raise ValueError(f"false_accepts is a share between 0 and 1, such as 0.01; got {false_accepts}.")
        if model.threshold is None:
            return None
        calibration = model.record.calibration
        scale = 1 if cameras_known else calibration.get("without_camera", 1)
        return cls(scale * model.threshold, scale * calibration.get("slope", 0), false_accepts)

    def cosine(self, false_accepts: float = FALSE_ACCEPTS, names: float = 1) -> float:
        """The `cutoff` at another rate, as the cosine above which two are taken for one."""
        return cosine_of(self._replace(false_accepts=false_accepts).cutoff(names))

    def cutoff(self, names: float = 1, views: float = 1, rival: float = 0, coherence: float = 1) -> float:
        """The distance under which a query is taken for its nearest name.

        Args:
            names: How many there are. Each gives a stranger another chance to come close.
            views: The `distinct_views` of the nearest, which do the same.
            rival: The distance of the nearest other name. To be far nearer than that is enough, since the nearest of
                any number of strangers leads the next by a given margin equally seldom.
            coherence: The product of the two sides' `coherence_of`. Tracks are judged by the mean cosine between their
                crops, which strangers reach no more often than single crops do.
        """
        alone = self.threshold + self.slope * math.log10(self.false_accepts / FALSE_ACCEPTS / views)
        by_size = alone - self.slope * math.log10(names)
        by_lead = min(alone, rival + self.slope * math.log10(self.false_accepts))
        floor = FLOOR * self.threshold
        return math.sqrt(max(floor**2, 2 - (2 - max(by_size, by_lead, floor) ** 2) / coherence))


def coherence_of(model: ReIDModel, frames: torch.Tensor) -> float:
    """The length of the mean of a track's embeddings (F, D): 1 if they are all alike, and less the more they vary."""
    return max(0.1, float(frames.mean(dim=0).norm())) if model.adaptable and len(frames) > 1 else 1.0


def distinct_views(count: int, total: torch.Tensor) -> float:
    """How many chances a name's `count` entries give a stranger, by their sum (D,). Near-identical ones give one."""
    alike = (float(total.square().sum()) - count) / (count * (count - 1))  # their mean cosine
    return float(count ** min(1, 2 * max(0, 1 - alike)) ** 0.5)
