"""The networks that a checkpoint's config may name."""

import pkgutil
from typing import Any

ARCHITECTURES = {
    "adapted": "adapted.network:Adapted",
    "cvsl": "cvsl.network:CVSL",
    "ide": "ide.network:IDE",
    "lomo": "handcrafted.lomo:LOMO",
    "mcm": "handcrafted.mcm:MCM",
    "metric": "metric.network:LearntMetric",
    "pose": "pose.network:Pose",
    "sdalf": "handcrafted.sdalf:SDALF",
}


def architecture(name: str) -> Any:
    if name not in ARCHITECTURES:
        raise ValueError(f"There is no architecture {name!r}; there are {', '.join(ARCHITECTURES)}.")
    return pkgutil.resolve_name(f"reid_zoo.models.{ARCHITECTURES[name]}")
