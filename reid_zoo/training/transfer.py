"""A student's first weights, from a model with the same backbone."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from reid_zoo.networks.backbone import Backbone
from reid_zoo.networks.base import ZooModel


def transfer_weights(source: ZooModel, student: Backbone, chosen: Sequence[int] | None = None) -> list[int] | None:
    """Give the student the lender's weights, if it is the same network or has some `chosen` of that network's blocks.

    Returns None if it is neither, and otherwise the numbers that the student's blocks have in timm's network.
    """
    own = copy.deepcopy(getattr(source, "backbone", None))
    if own is None or own.name != student.name:
        return None
    blocks, training = getattr(own.network, "blocks", ()), source.record.training
    recipe = training.get("recipe", {}).get("model", {})
    numbers = list(training.get("blocks") or recipe.get("teacher_blocks") or range(len(blocks)))
    if student.depth is not None and student.depth < len(blocks):
        last = len(blocks) - 1
        # The last block gathers the embedding. A student without it starts far behind.
        chosen = chosen or np.linspace(0, last, student.depth).round().astype(int).tolist()
        if len(chosen) != student.depth or not all(0 <= number <= last for number in chosen):
            raise ValueError(f"teacher_blocks must be {student.depth} numbers from 0 to {last}; got {chosen}.")
        keep_blocks(own.network, chosen)
        numbers = [numbers[number] for number in chosen]
    given, wanted = ({name: t.shape for name, t in part.state_dict().items()} for part in (own, student))
    if given != wanted:
        return None
    student.load_state_dict(own.state_dict())
    return numbers


def keep_blocks(network: Any, numbers: Sequence[int]) -> None:
    network.blocks = nn.Sequential(*(network.blocks[number] for number in numbers))
