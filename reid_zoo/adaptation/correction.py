"""Corrections in embedding space. Each fades to nothing as the people that it rests on become few."""

import torch
import torch.nn.functional as F

MIN_PEOPLE, HALF_TRUSTED = 10, 15
MAX_DIRECTIONS = 256
STRENGTH = 200  # a direction with the share s of the pairs' differences is scaled by (1 + STRENGTH * s)^(-1/2)
HALF_STRENGTH_PAIRS = 200


def trust_in(people: int) -> float:
    """The mean of a few people says more about them than about the camera."""
    return people**3 / (people**3 + HALF_TRUSTED**3) if people >= MIN_PEOPLE else 0.0


def can_correct(cameras: torch.Tensor) -> bool:
    """Given the camera of each person seen. With one good camera or none, there is no difference to learn."""
    return int((cameras.bincount() >= MIN_PEOPLE).sum()) > 1


def camera_centres(people: torch.Tensor, cameras: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """What to subtract for the whole site (D,) and for each of `count` cameras, from a row for each person in each."""
    groups = [people[cameras == camera] for camera in range(count)]
    if not can_correct(cameras):
        return torch.zeros(people.shape[1]), torch.zeros(count, people.shape[1])
    spread = sum(float((g - g.mean(dim=0)).square().sum()) for g in groups if len(g))
    variance = spread / max(1, len(people) - len(cameras.unique()))

    def shrunk(offset: torch.Tensor, heads: int) -> torch.Tensor:
        """Less the share that chance explains (James and Stein, 1961)."""
        if not trust_in(heads):
            return torch.zeros_like(offset)
        return offset * trust_in(heads) * max(0, 1 - variance / heads / max(float(offset.square().sum()), 1e-12))

    site = shrunk(people.mean(dim=0), max(map(len, groups)))  # the cameras may all have seen the same people
    return site, torch.stack([site + shrunk(group.mean(dim=0) - site, len(group)) for group in groups])


def played_down(differences: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Directions (D, k) in which likely matches differ, and the share to cut from each."""
    pairs = len(differences)
    strength = STRENGTH * pairs / (pairs + HALF_STRENGTH_PAIRS) * (pairs >= MIN_PEOPLE)
    rows = F.pad(strength**0.5 * differences / differences.norm().clamp(min=1e-3), (0, 0, 0, 1))  # never no row
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # the CPU's alone
        _, spreads, axes = torch.svd_lowrank(rows, min(MAX_DIRECTIONS, *rows.shape), niter=4)
    return axes.contiguous(), 1 - (1 + spreads.square()).rsqrt()
