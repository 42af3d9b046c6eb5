"""Optimiser, layer-wise rates and schedule."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from timm.optim import create_optimizer_v2, param_groups_layer_decay, param_groups_weight_decay
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from reid_zoo.training.muon import Muon

OPTIMIZERS: dict[str, tuple[str, dict[str, Any]]] = {  # timm's name, and its options
    "adamw": ("adamw", {}),
    "adam": ("adam", {}),
    "sgd": ("momentum", {"momentum": 0.9}),
}


@dataclass(frozen=True)
class Optimization:
    """How weights are updated. Times are shares of the whole run, so a recipe scales with `max_epochs`.

    Args:
        optimizer: "sgd" has momentum 0.9. "muon" (Jordan et al., 2024) leaves all but hidden matrices to AdamW.
        lr: Peak learning rate of the backbone's last layer.
        weight_decay: Applies to matrices and kernels, not to biases and norms.
        head_lr_factor: Everything outside the backbone learns this many times faster.
        layer_decay: Each layer of the backbone learns at this share of the next one's rate.
        frozen_layers: This many of the backbone's first layers do not learn, which saves their backward pass.
            A transformer's layers are its embedding, then its blocks.
        warmup: Share of the run over which the rate rises from zero.
        drops: Shares of the run at which the rate falls to a tenth. Without any, it falls along a cosine.
        cooldown: Instead, hold the rate, and lower it in a straight line over this last share of the run.
        rewind: Share of the way by which the backbone moves back to timm's weights shortly before the end (Wortsman
            et al., 2022). That restores some of what carries over to other cameras.
        compile: Pass the backbone through `torch.compile`, which takes up to minutes. It needs a C++ compiler, or
            Triton on a GPU, and is left out where they are missing.
        int8: End with the backbone's linear layers rounded to 8 bits. With `compile` on a CPU with VNNI, a transformer
            is also trained in 8 bits.
    """

    optimizer: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    lr: float = 3.5e-4
    weight_decay: float = 0.05
    head_lr_factor: float = 1.0
    layer_decay: float = 1.0
    frozen_layers: int = 0
    warmup: float = 0.1
    drops: tuple[float, ...] = ()
    compile: bool = False
    int8: bool = False
    rewind: float = 0.0
    cooldown: float | None = None

    def __post_init__(self) -> None:
        if not (self.lr > 0 and 0 <= self.warmup < 1 and 0 < self.layer_decay <= 1 and self.frozen_layers >= 0):
            raise ValueError("Expected lr > 0, warmup in [0, 1), layer_decay in (0, 1] and frozen_layers >= 0.")
        if self.cooldown is not None and (self.drops or not 0 <= self.cooldown <= 1):
            raise ValueError("cooldown must be from 0 to 1, and cannot be combined with drops.")
        if not 0 <= self.rewind < 1:
            raise ValueError(f"rewind must be at least 0 and under 1, not {self.rewind}.")

    def build(
        self, whole: nn.Module, backbone: nn.Module, steps: int, *, fused: bool
    ) -> tuple[torch.optim.Optimizer, LambdaLR]:
        """An optimiser over `whole`, of which `backbone` is the timm network, and a schedule to step each batch."""
        in_backbone = set(backbone.parameters())
        head = nn.ParameterList(p for p in whole.parameters() if p not in in_backbone)
        groups = [
            *param_groups_layer_decay(backbone, self.weight_decay, _undecayed(backbone), layer_decay=self.layer_decay),
            *({**g, "lr_scale": self.head_lr_factor} for g in param_groups_weight_decay(head, self.weight_decay)),
        ]
        for group in groups[-2:]:
            group["use_fallback"] = True  # Muon is for hidden layers
        for group in groups:
            group["lr"] = self.lr * group.pop("lr_scale")
        groups = [group for group in groups if group["params"]]
        optimizer: torch.optim.Optimizer
        if self.optimizer == "muon":
            optimizer = Muon(groups, self.lr, momentum=0.9, nesterov=True, betas=(0.9, 0.99))
        else:
            name, options = OPTIMIZERS[self.optimizer]
            options = options | ({"fused": fused} if "adam" in name else {})
            optimizer = create_optimizer_v2(groups, name, self.lr, **options)
        return optimizer, LambdaLR(optimizer, lambda step: self.rate((step + 0.5) / steps))

    def rate(self, time: float) -> float:
        """The share of the peak rate at a `time` from 0 to 1."""
        if time < self.warmup:
            return time / self.warmup
        if self.drops:
            return 0.1 ** sum(time >= drop for drop in self.drops)
        if self.cooldown is not None:
            return max(0, min(1, (1 - time) / self.cooldown)) if self.cooldown else 1
        return (1 + math.cos(math.pi * min(1, (time - self.warmup) / (1 - self.warmup)))) / 2


def _undecayed(backbone: Any) -> set[str]:
    return set(backbone.no_weight_decay()) if hasattr(backbone, "no_weight_decay") else set()
