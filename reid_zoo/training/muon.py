"""Muon (Jordan et al., 2024), in whichever number type the processor multiplies faster."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import timm.optim
import torch
from timm.optim.muon import get_lr_scale, zeropower_via_newtonschulz

from reid_zoo.runtime.hardware import fast_half

COEFFICIENTS = [  # timm's default, for the five steps of the Newton-Schulz iteration
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
]


class Muon(timm.optim.Muon):
    """timm's always orthogonalises in bfloat16, which is 30 times slower where it must be emulated."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        alike = defaultdict(list)  # one at a time, a GPU would mostly wait for its next instruction
        for group in self.param_groups:
            for weight in () if group.get("use_fallback") else group["params"]:
                if weight.grad is not None and weight.ndim > 1 and 1 not in weight.shape[:2]:
                    alike[weight.shape].append((weight, group))
        done = {weight: weight.grad for matrices in alike.values() for weight, _ in matrices}
        for matrices in alike.values():
            self._update(matrices)
        super().step()  # AdamW, for all that still has a gradient
        for weight, gradient in done.items():
            weight.grad = gradient
        return loss

    def _update(self, matrices: list[tuple[Any, dict[str, Any]]]) -> None:
        """Step weights of one shape, each with the options of its group, and take their gradients away."""
        ahead = torch.stack([self._ahead(weight, group["momentum"]) for weight, group in matrices]).flatten(2)
        dtype = torch.bfloat16 if fast_half(ahead.device) else torch.float32
        updates = zeropower_via_newtonschulz(ahead, len(COEFFICIENTS), COEFFICIENTS, dtype=dtype)
        for (weight, group), update in zip(matrices, updates, strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * get_lr_scale(update.shape))
            weight.grad = None

    def _ahead(self, weight: Any, momentum: float) -> Any:
        """Nesterov's momentum."""
        if "momentum_buffer" not in (state := self.state[weight]):
            state["momentum_buffer"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum_buffer"].lerp_(weight.grad, 1 - momentum), momentum)
