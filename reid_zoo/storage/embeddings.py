"""The file that `embed` and `predict` write."""

from collections.abc import Sequence

import numpy as np
import torch

from reid_zoo.files import StrPath, atomic


def save_embeddings(file: StrPath, paths: Sequence[str], embeddings: torch.Tensor, *, overwrite: bool = False) -> None:
    """Write an `.npz` with `embeddings` (N, D) and `paths` (N,). It opens without pickle."""
    with atomic(file, overwrite=overwrite) as draft, draft.open("wb") as output:
        np.savez(output, embeddings=embeddings.cpu().numpy(), paths=np.array(paths, dtype=str))
