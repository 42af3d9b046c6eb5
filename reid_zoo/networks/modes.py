"""Models that describe a track by the means of its frames' clusters."""

import warnings

import torch

from reid_zoo.evaluation.distances import Distance
from reid_zoo.evaluation.ranking import Embeddings
from reid_zoo.networks.reid import ReIDModel

BLOCK_ELEMENTS = 2**23


class ModeModel(ReIDModel):
    """A frame's vector is made of `channels`. A track keeps `modes` means of each; a lone frame is repeated.

    The distance adds up, over the channels, that of the nearest two modes. With one channel and one mode, all this
    comes to the mean frame and the Euclidean distance.
    """

    adaptable = False
    channels: list[int]
    modes: int

    def set_layout(self, channels: list[int], modes: int) -> None:
        self.channels, self.modes, self.dimensions = channels, modes, modes * sum(channels)

    def pool(self, frames: torch.Tensor) -> torch.Tensor:
        if self.modes == 1:
            return frames.mean(dim=0)
        channels = frames[:, : sum(self.channels)].split(self.channels, dim=1)
        return torch.cat([_mode_means(channel, self.modes) for channel in channels], dim=1).flatten()

    def distance(self, queries: Embeddings, gallery: Embeddings) -> torch.Tensor:
        queries, gallery = self.checked(queries), self.checked(gallery)
        blocks = queries.split(max(1, BLOCK_ELEMENTS // (self.modes**2 * len(gallery) + 1)))
        items = self._by_channel(gallery)
        return torch.cat([self._nearest(self._by_channel(block), items) for block in blocks])

    @property
    def own_distance(self) -> Distance | None:
        return None if self.modes == len(self.channels) == 1 else self.distance

    def _by_channel(self, embeddings: torch.Tensor) -> list[torch.Tensor]:
        return list(embeddings.reshape(-1, sum(self.channels)).split(self.channels, dim=1))

    def _nearest(self, queries: list[torch.Tensor], gallery: list[torch.Tensor]) -> torch.Tensor:
        shape = len(queries[0]) // self.modes, self.modes, len(gallery[0]) // self.modes, self.modes
        nearest = [torch.cdist(q, g).view(shape).amin(dim=(1, 3)) for q, g in zip(queries, gallery, strict=True)]
        return torch.stack(nearest).sum(dim=0)


def layout_of(model: ReIDModel) -> tuple[list[int], int]:
    """Channels and modes."""
    return (model.channels, model.modes) if isinstance(model, ModeModel) else ([model.dimensions], 1)


def _mode_means(frames: torch.Tensor, modes: int) -> torch.Tensor:
    if len(frames) <= modes:
        return frames[torch.arange(modes) % len(frames)]
    return mixture_means(frames, modes, "spherical")


def mixture_means(points: torch.Tensor, count: int, covariance: str) -> torch.Tensor:
    """The means of a Gaussian mixture. A component that equal points leave empty repeats the largest."""
    from sklearn.mixture import GaussianMixture  # slow to import, and only tracks need it

    mixture = GaussianMixture(count, covariance_type=covariance, init_params="k-means++", random_state=0)
    with warnings.catch_warnings(action="ignore"):  # about equal points
        mixture.fit(points.cpu().double().numpy())
    means, weights = torch.from_numpy(mixture.means_), torch.from_numpy(mixture.weights_)
    return means.where(weights[:, None] > 0.01 / len(points), means[weights.argmax()]).to(points)
