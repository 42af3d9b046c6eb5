"""Finding the people whom two cameras both saw, if there are any.

Somebody is always nearest, so mutual neighbours may all be strangers who look alike. What tells a true match is its
lead over the second neighbour. Among strangers, the gap below the k-th nearest, times k, has about the same exponential
distribution for every k (Rényi, 1953), so the later gaps show what lead chance gives on these very cameras.
"""

from itertools import combinations

import torch

from reid_zoo.matching.cameras import MIN_PEOPLE
from reid_zoo.metric_learning.linear import group_members

STRANGERS_LEAD = 1.2  # of mutual neighbours, on average: to be mutual favours a wide gap
MIN_MATCHES_LEAD = 2 * STRANGERS_LEAD  # or else strangers could pass for matches with a small lead
NEGLIGIBLE = 0.02
ITERATIONS = 50


def likely_pairs(people: torch.Tensor, cameras: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Pairs (P, 2) of rows from two cameras, and the probability (P,) that each shows one person."""
    pairs, leads = [torch.empty(0, 2, dtype=torch.long)], [torch.empty(0)]
    for first, second in combinations(sorted(filter(len, group_members(cameras)), key=len), 2):
        if len(second) < MIN_PEOPLE:
            continue
        similarity = people[first] @ people[second].T
        nearest = similarity.argmax(dim=1)
        mutual = similarity.argmax(dim=0)[nearest] == torch.arange(len(first))
        pairs.append(torch.stack([first, second[nearest]], dim=1)[mutual])
        there = _leads(similarity)
        back = _leads(similarity.T)[nearest] if len(first) >= MIN_PEOPLE else there
        leads.append((there + back)[mutual])
    probabilities = _probabilities(torch.cat(leads))
    return torch.cat(pairs)[probabilities > NEGLIGIBLE], probabilities[probabilities > NEGLIGIBLE]


def _leads(similarity: torch.Tensor) -> torch.Tensor:
    """Of each row's nearest column over its second, in units of what chance gives."""
    gaps = -similarity.topk(MIN_PEOPLE).values.diff() * torch.arange(1, MIN_PEOPLE)
    return gaps[:, 0] / gaps[:, 1:].mean().clamp(min=1e-6)


def _probabilities(leads: torch.Tensor) -> torch.Tensor:
    """From the sum of each pair's two leads, as a mixture of two gamma distributions that is fitted by EM."""
    probabilities = torch.full_like(leads, 0.5)
    for _ in range(ITERATIONS):
        usual = (probabilities @ leads / (2 * probabilities.sum() + 1e-6)).clamp(min=MIN_MATCHES_LEAD)
        evidence = 2 * (STRANGERS_LEAD / usual).log() + leads * (1 / STRANGERS_LEAD - 1 / usual)
        probabilities = (evidence + probabilities.mean().logit()).sigmoid()
    return probabilities
