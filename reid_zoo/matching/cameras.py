"""What each camera adds to the embeddings of its people."""

import torch

MIN_PEOPLE, HALF_TRUSTED = 10, 15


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
