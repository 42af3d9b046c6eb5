"""Validating and testing a model by how it ranks people."""

from collections.abc import Sequence

from torchmetrics import Metric

from reid_zoo.data.samples import Protocol
from reid_zoo.evaluation.metric import ReIDMetric
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.training.module import ZooModule


def ranking_metric(model: ReIDModel, protocols: Sequence[Protocol]) -> Metric:
    return ReIDMetric(protocols, distance=model.own_distance, pool=model.pool)


class ReIDModule(ZooModule):
    """Trains a `ReIDModel` in a way of its own. A subclass adds `training_step` and `configure_optimizers`."""

    def metric_for(self, protocols: Sequence[Protocol]) -> Metric:
        return ranking_metric(self.model, protocols)
