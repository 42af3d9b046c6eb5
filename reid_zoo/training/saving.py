"""Writing Lightning's `.ckpt` files."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from reid_zoo.files import atomic


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own drafts lie in the temporary folder, from which a move to another file system is a copy."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        if "://" in str(path):  # a bucket
            return super().save_checkpoint(checkpoint, path, storage_options)
        torch.save(checkpoint, content := io.BytesIO())  # to a file, it would hide a full disk in a RuntimeError
        with atomic(path, overwrite=True) as draft:
            draft.write_bytes(content.getvalue())
