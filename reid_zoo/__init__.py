"""A model zoo for person re-identification. The names are imported on first use, so importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reid_zoo.data.augment import Augmentation as Augmentation
    from reid_zoo.data.benchmarks.base import Benchmark as Benchmark
    from reid_zoo.data.samples import Protocol as Protocol
    from reid_zoo.data.samples import Sample as Sample
    from reid_zoo.data.samples import Split as Split
    from reid_zoo.deploy.encoder import Encoder as Encoder
    from reid_zoo.deploy.export import export as export
    from reid_zoo.evaluation.ranking import Scores as Scores
    from reid_zoo.evaluation.ranking import score as score
    from reid_zoo.io.detections import Detections as Detections
    from reid_zoo.networks.backbone import Backbone as Backbone
    from reid_zoo.networks.reid import ReIDModel as ReIDModel
    from reid_zoo.networks.wrapped import wrap as wrap
    from reid_zoo.search.gallery import Gallery as Gallery
    from reid_zoo.site.site import Site as Site
    from reid_zoo.site.site import track as track
    from reid_zoo.tracking.live import Tracker as Tracker
    from reid_zoo.training.gradient import GradientModule as GradientModule
    from reid_zoo.training.losses import Loss as Loss
    from reid_zoo.training.optimization import Optimization as Optimization
    from reid_zoo.training.ranking import ReIDModule as ReIDModule
    from reid_zoo.training.teachers import Teacher as Teacher
    from reid_zoo.zoo.calibration import calibrate as calibrate
    from reid_zoo.zoo.catalogue import list_models as list_models
    from reid_zoo.zoo.evaluation import evaluate as evaluate
    from reid_zoo.zoo.loading import load as load
    from reid_zoo.zoo.registry import register as register

__version__ = "0.6.0"

_HOMES = {
    "Augmentation": "data.augment",
    "Backbone": "networks.backbone",
    "Benchmark": "data.benchmarks.base",
    "Detections": "io.detections",
    "Encoder": "deploy.encoder",
    "Gallery": "search.gallery",
    "GradientModule": "training.gradient",
    "Loss": "training.losses",
    "Optimization": "training.optimization",
    "Protocol": "data.samples",
    "ReIDModel": "networks.reid",
    "ReIDModule": "training.ranking",
    "Sample": "data.samples",
    "Scores": "evaluation.ranking",
    "Site": "site.site",
    "Split": "data.samples",
    "Teacher": "training.teachers",
    "Tracker": "tracking.live",
    "calibrate": "zoo.calibration",
    "evaluate": "zoo.evaluation",
    "export": "deploy.export",
    "list_models": "zoo.catalogue",
    "load": "zoo.loading",
    "register": "zoo.registry",
    "score": "evaluation.ranking",
    "track": "site.site",
    "wrap": "networks.wrapped",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
