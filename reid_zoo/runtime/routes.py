"""Faster stand-ins for the way through a backbone. They hold for one thread, and never enter the model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import nn

Route = Callable[[torch.Tensor], Any]
Routes = Mapping[nn.Module, Route]

_routes: ContextVar[Routes] = ContextVar("routes")


@contextmanager
def routed(routes: Routes) -> Iterator[None]:
    token = _routes.set(routes)
    try:
        yield
    finally:
        _routes.reset(token)


def route_of(network: nn.Module, plain: Route) -> Route:
    routes = {} if torch.compiler.is_compiling() else _routes.get({})  # a context variable cannot be traced
    return routes.get(network, plain)


def unfuse_attention(network: nn.Module) -> None:
    """Plain products train several times faster on a CPU, for so few tokens, and export to plainer graphs."""
    for layer in network.modules():
        if isinstance(getattr(layer, "fused_attn", None), bool):
            vars(layer)["fused_attn"] = False
