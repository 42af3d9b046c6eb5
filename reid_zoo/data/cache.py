"""Training images, decoded once into a memory-mapped file."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from reid_zoo.data.images import Size, in_batches, read_batches
from reid_zoo.files import atomic, cache_folder
from reid_zoo.progress import progress_bar

DECODE_BATCH = 256


def decoded(paths: Sequence[str], size: Size, owner: str) -> torch.Tensor:
    """The images as RGB uint8 (N, *size, 3), mapped from disk.

    Each `owner` keeps one file a size, which is rebuilt when any image is added, removed or changed.
    """
    folder = cache_folder() / "decoded"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds pictures of people
    slot = _digest([owner, size])
    file = folder / f"{slot}-{_digest(map(_stamp, paths))}.uint8"
    with FileLock(folder / f"{slot}.lock"):  # of several processes, one decodes
        if not file.exists() or file.stat().st_size != len(paths) * size[0] * size[1] * 3:
            for stale in folder.glob(f"{slot}-*"):
                stale.unlink()
            _write(file, paths, size)
        # Nothing writes to it. Torch has no read-only tensors, and a private mapping must fit in memory.
        return torch.from_numpy(np.memmap(file, np.uint8, mode="r+", shape=(len(paths), *size, 3)))


def _write(file: Path, paths: Sequence[str], size: Size) -> None:
    needed = len(paths) * size[0] * size[1] * 3
    if needed > shutil.disk_usage(file.parent).free:
        raise OSError(f"The decoded images need {needed / 1e9:.1f} GB in {file.parent}. Set REID_ZOO_CACHE elsewhere.")
    batches = in_batches(paths, DECODE_BATCH)
    with atomic(file) as draft, draft.open("wb") as output:
        for images in progress_bar(read_batches(batches, size), len(batches), "Decoding"):
            output.write(images.permute(0, 2, 3, 1).numpy().data)


def _stamp(path: str) -> tuple[str, int, int, int]:
    status = os.stat(path)
    # The change time catches a replacement that keeps the size and the modification time, as `cp -p` can.
    return os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:16]
