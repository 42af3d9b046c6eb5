"""Which of a model's backbones can embed in int8."""

import pkgutil
import platform

import torch
from torch import nn

from reid_zoo.runtime.int8.packing import operators_work
from reid_zoo.runtime.routes import Routes

# Only networks on which the cost in mAP has been measured.
ROUTES = {"resnet50": "resnet:ResNet", "vit_small_patch14_dinov2": "transformer:transformer"}


def is_available(device: torch.device) -> bool:
    return device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64") and operators_work()


def can_run(model: nn.Module, device: torch.device) -> bool:
    return bool(_networks(model)) and is_available(device)


def routes(model: nn.Module) -> Routes:
    return {net: pkgutil.resolve_name(f"reid_zoo.runtime.int8.{route}")(net) for net, route in _networks(model)}


def _networks(model: nn.Module) -> list[tuple[nn.Module, str]]:
    if not getattr(model, "follows_routes", True):
        return []
    if route := ROUTES.get(vars(model).get("pretrained_cfg", {}).get("architecture")):
        return [(model, route)] if next(model.parameters()).dtype == torch.float32 else []
    return [found for part in model.children() for found in _networks(part)]
