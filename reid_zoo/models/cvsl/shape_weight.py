"""How much the shape counts. On the people that it was trained on, appearance never misleads, so others must tell."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize
import torch

from reid_zoo.data.samples import Sample, grouped, numbered, with_sightings
from reid_zoo.models.cvsl.fusion import WeightedFusion
from reid_zoo.models.cvsl.network import CVSL
from reid_zoo.training.losses import contrastive_loss

MOST_PEOPLE, MOST_CROPS = 64, 512
LOG_ODDS, LOG_SHARPNESS = (-7, 3), (0, 4)  # the ranges that are searched


@torch.no_grad()
def fit_shape_weight(model: CVSL, samples: Sequence[Sample]) -> None:
    """Set the odds at which these people's matches stand out best. Those in other clothes count, if there are any."""
    if not isinstance(fusion := model.fusion, WeightedFusion) or fusion.kind != "adaptive":
        return
    people = list(grouped(with_sightings(samples), lambda sample: sample.person).values())[:MOST_PEOPLE]
    some = [sample for own in people for sample in own[:: 1 + (len(own) - 1) * len(people) // MOST_CROPS]]
    person, camera, outfit = (_alike([getattr(s, field) for s in some]) for field in ("person", "camera", "outfit"))
    matches = next(filter(torch.any, (person & ~camera & ~outfit, person & ~camera, person)))
    paths, device = [sample.path for sample in some], fusion.odds.device
    parts, trust = model.inspect(paths), model.trust(model.pose.bodies(paths)).to(device)
    branches = {"appearance": parts.appearance.to(device), "shape": parts.shape.to(device)}

    def loss(logs: np.ndarray) -> float:
        fusion.odds.fill_(np.exp(logs[0]))
        fused = fusion(branches, trust)[0].cpu()
        return float(contrastive_loss(np.exp(logs[1]) * (fused @ fused.T), matches, ~person))

    best = scipy.optimize.minimize(loss, [-1, 2], method="Nelder-Mead", bounds=[LOG_ODDS, LOG_SHARPNESS])
    fusion.odds.fill_(np.exp(best.x[0]))


def _alike(labels: list[str | None]) -> torch.Tensor:
    numbers = torch.tensor(numbered(labels))
    return numbers[:, None] == numbers
