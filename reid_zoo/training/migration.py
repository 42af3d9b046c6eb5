"""Resuming the `.ckpt` files of versions 0.1 to 0.4, which kept the losses' weights under other names."""

import torch

from reid_zoo.training.distillation import Distillation

RENAMED = {
    "classifier.": "identity.classifiers.embedding.",
    "branch_classifiers.": "identity.classifiers.",
    "extra_losses.": "identity.extra_losses.",
    "adversary.": "identity.adversary.",
    "proxies.": "identity.proxies.",
    "variation.": "scatters.embedding.",
    "appearance_variation.": "scatters.appearance.",
    "imitation.": "distillation.imitation.",
    "to_teacher.": "distillation.imitation.head.",
}


def upgrade(weights: dict[str, torch.Tensor], distillation: Distillation | None) -> None:
    """Rename the weights in place. `distillation` is that of a module which is to train on from them."""
    for old, new in RENAMED.items():
        for name in [name for name in weights if name.startswith(old)]:
            weights[new + name.removeprefix(old)] = weights.pop(name)
    prefix = RENAMED["imitation."]
    if distillation is not None:
        # Version 0.1 remembered no targets, and its head had no bias.
        weights.setdefault(f"{prefix}recent", distillation.imitation.recent)
        if f"{prefix}head.weight" in weights and f"{prefix}head.bias" not in weights:
            distillation.imitation.head.register_parameter("bias", None)
