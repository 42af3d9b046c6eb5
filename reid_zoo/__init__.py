"""A model zoo for person re-identification. The names are imported on first use, so importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reid_zoo.deploy.export import export
    from reid_zoo.evaluation.ranking import Scores, score
    from reid_zoo.networks.reid import ReIDModel
    from reid_zoo.networks.wrapped import wrap
    from reid_zoo.search.gallery import Gallery
    from reid_zoo.zoo.calibration import calibrate
    from reid_zoo.zoo.catalogue import list_models
    from reid_zoo.zoo.evaluation import evaluate
    from reid_zoo.zoo.loading import load

__version__ = "0.1.0"
__all__ = ["Gallery", "ReIDModel", "Scores", "calibrate", "evaluate", "export", "list_models", "load", "score", "wrap"]

_HOMES = {
    "Gallery": "search.gallery",
    "ReIDModel": "networks.reid",
    "Scores": "evaluation.ranking",
    "calibrate": "zoo.calibration",
    "evaluate": "zoo.evaluation",
    "export": "deploy.export",
    "list_models": "zoo.catalogue",
    "load": "zoo.loading",
    "score": "evaluation.ranking",
    "wrap": "networks.wrapped",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
