"""Learning to embed as another model does."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

import reid_zoo
from reid_zoo.data.cache import cached
from reid_zoo.data.samples import Sample
from reid_zoo.models.backbone import Backbone
from reid_zoo.models.config import identity_of
from reid_zoo.progress import progress_bar

AT_ONCE = 512


class Teacher:
    """A model whose embedding of each plain crop a student must give for the augmented one."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.model = reid_zoo.load(name, device=device)
        if self.model.own_distance is not None:
            raise ValueError(f"{name} has a distance of its own, so its embeddings cannot teach.")

    def head(self, dimensions: int) -> nn.Module:
        """From a student's features to the teacher's. Where they are equally many, the student takes over its space."""
        wanted = self.model.dimensions
        return nn.Identity() if dimensions == wanted else nn.Linear(dimensions, wanted, bias=False)

    def lend_weights(self, student: Backbone, blocks: Sequence[int] | None = None) -> bool:
        """Give the student the teacher's weights, if it is the same network or has some of that network's `blocks`."""
        own = copy.deepcopy(getattr(self.model, "backbone", None))
        if own is None or own.name != student.name:
            return False
        if student.depth is not None:
            last = len(own.network.blocks) - 1
            # The last block gathers the embedding. A student without it starts far behind.
            blocks = blocks or np.linspace(0, last, student.depth).round().astype(int).tolist()
            if len(blocks) != student.depth or not all(0 <= number <= last for number in blocks):
                raise ValueError(f"teacher_blocks must be {student.depth} numbers from 0 to {last}; got {blocks}.")
            own.network.blocks = nn.Sequential(*(own.network.blocks[number] for number in blocks))
        given, wanted = ({name: t.shape for name, t in part.state_dict().items()} for part in (own, student))
        if given == wanted:
            student.load_state_dict(own.state_dict())
        return given == wanted

    def embeddings(self, samples: Sequence[Sample], owner: str) -> torch.Tensor:
        """Of the training images as they are, in float16. They are computed once, and mapped from disk."""

        def batches() -> Iterator[torch.Tensor]:
            starts = range(0, len(samples), AT_ONCE)
            for start in progress_bar(starts, len(starts), "Asking the teacher"):
                yield self.model.embed(paths[start : start + AT_ONCE]).half()

        paths, shape = [sample.path for sample in samples], (self.model.dimensions,)
        return cached(paths, f"{owner}/teacher", batches(), shape, np.dtype(np.float16), identity_of(self.model))
