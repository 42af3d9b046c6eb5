"""The models that `load` builds, as they have no weights of their own."""

import reid_zoo
from reid_zoo.models.architectures import architecture
from reid_zoo.models.base import ReIDModel


def ready_made(name: str) -> ReIDModel:
    model_class = architecture(name)
    model: ReIDModel = model_class.around(reid_zoo.load("pose", device="cpu")) if name == "sdalf" else model_class()
    model.record.name = name
    return model
