"""Corrections in embedding space: a centre to subtract, and directions to play down."""

import torch
import torch.nn.functional as F

MIN_PEOPLE, HALF_TRUSTED = 10, 15
MAX_DIRECTIONS = 256
# A direction that holds the share s of a nuisance is scaled by (1 + strength * s)^(-1/2).
CAMERA_STRENGTH = 1000
PAIR_STRENGTH = 400  # at most; the first pairs add one each


def trust_in(people: int) -> float:
    """The mean of a few people says more about them than about the camera."""
    return people**3 / (people**3 + HALF_TRUSTED**3) if people >= MIN_PEOPLE else 0.0


def can_correct(cameras: torch.Tensor) -> bool:
    """Given the camera of each person seen. With one good camera or none, there is no difference to learn."""
    return int((cameras.bincount() >= MIN_PEOPLE).sum()) > 1


def camera_means(people: torch.Tensor, cameras: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """What to subtract for the whole site (D,) and for each of `count` cameras, from a row for each person in each."""
    groups = [people[cameras == camera] for camera in range(count)]
    site = torch.stack([group.mean(dim=0) for group in groups if len(group) >= MIN_PEOPLE]).mean(dim=0)
    return site, torch.stack([group.mean(dim=0) if len(group) >= MIN_PEOPLE else site for group in groups])


def camera_centres(people: torch.Tensor, cameras: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Cautious `camera_means`, for where no direction is played down and their errors would stay in the embeddings."""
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


def camera_nuisance(site: torch.Tensor, cameras: torch.Tensor) -> torch.Tensor:
    """Rows for `played_down`, along the `camera_means`.

    A camera marks some crops more than others, and the mean of a few people is partly their own. Either error lies
    along the mean that was subtracted, and to lose a few directions among hundreds costs little.
    """
    return torch.cat([_scaled(rows, CAMERA_STRENGTH) for rows in (cameras - site, site[None])])


def pair_nuisance(differences: torch.Tensor, probabilities: torch.Tensor) -> torch.Tensor:
    """Rows for `played_down`, from pairs that may show one person. They fade as the true pairs become few."""
    true = float(probabilities.sum())
    return _scaled(differences * probabilities[:, None].sqrt(), PAIR_STRENGTH * true / (true + PAIR_STRENGTH))


def played_down(nuisance: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The directions (D, k) that the rows of `nuisance` span, and the share to cut from each."""
    rows = F.pad(nuisance, (0, 0, 0, 1))  # never no row
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # the CPU's alone
        _, spreads, axes = torch.svd_lowrank(rows, min(MAX_DIRECTIONS, *rows.shape), niter=4)
    return axes.contiguous(), 1 - (1 + spreads.square()).rsqrt()


def _scaled(rows: torch.Tensor, strength: float) -> torch.Tensor:
    return strength**0.5 * rows / rows.norm().clamp(min=1e-3)
