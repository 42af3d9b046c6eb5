"""Which of a model's backbones can embed in int8."""

import pkgutil
import platform
from functools import cache

import torch
from torch import nn

from reid_zoo.runtime.int8.packing import activation_levels
from reid_zoo.runtime.routes import Routes

# Only networks on which the cost in mAP has been measured.
ROUTES = {"resnet50": "resnet:ResNet", "vit_small_patch14_dinov2": "transformer:Transformer"}


def can_run(model: nn.Module, device: torch.device) -> bool:
    return device.type == "cpu" and bool(_networks(model)) and _operators_work()


@cache
def _operators_work() -> bool:
    """They are private to torch, so any release may drop or change them."""
    if platform.machine().lower() not in ("x86_64", "amd64") or not torch.backends.mkldnn.is_available():
        return False
    try:
        return bool(activation_levels() and torch.ops.onednn.qconv_prepack and torch.ops.onednn.qconv_pointwise)
    except (AttributeError, RuntimeError, TypeError):
        return False


def routes(model: nn.Module) -> Routes:
    return {net: pkgutil.resolve_name(f"reid_zoo.runtime.int8.{route}")(net) for net, route in _networks(model)}


def _networks(model: nn.Module) -> list[tuple[nn.Module, str]]:
    if getattr(model, "architecture", None) == "wrapped":  # its network is called as it is, not through a route
        return []
    if route := ROUTES.get(vars(model).get("pretrained_cfg", {}).get("architecture")):
        return [(model, route)] if next(model.parameters()).dtype == torch.float32 else []
    return [found for part in model.children() for found in _networks(part)]
