"""The networks that a checkpoint's config may name. A config can choose among them, but cannot add one."""

import pkgutil
from typing import Any

IMPORT_HINT = "If it is your own, import the file that registers it first; a command takes --import FILE."

# Named by path, so that loading one model imports no other's libraries.
ARCHITECTURES: dict[str, str | type] = {
    "adapted": "reid_zoo.adaptation.network:Adapted",
    "cvsl": "reid_zoo.models.cvsl.network:CVSL",
    "detector": "reid_zoo.models.detector.network:Detector",
    "ide": "reid_zoo.models.ide.network:IDE",
    "lomo": "reid_zoo.models.handcrafted.lomo:LOMO",
    "mcm": "reid_zoo.models.handcrafted.mcm:MCM",
    "metric": "reid_zoo.models.metric.network:LearntMetric",
    "pose": "reid_zoo.models.pose.network:Pose",
    "sdalf": "reid_zoo.models.handcrafted.sdalf:SDALF",
    "wrapped": "reid_zoo.networks.wrapped:Wrapped",
}


def architecture(name: str) -> Any:
    if name not in ARCHITECTURES:
        raise ValueError(f"There is no architecture {name!r}; there are {', '.join(ARCHITECTURES)}. {IMPORT_HINT}")
    found = ARCHITECTURES[name]
    return pkgutil.resolve_name(found) if isinstance(found, str) else found
