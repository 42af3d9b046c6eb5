"""What is computed once for each training image, kept in memory-mapped files."""

import hashlib
import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from reid_zoo.files import atomic, cache_folder
from reid_zoo.files.places import CACHED
from reid_zoo.io.batches import in_batches, read_batches
from reid_zoo.io.images import Size
from reid_zoo.progress import progress_bar

DECODE_BATCH = 256
SOURCES = "sources.json"  # written last: the folders of the images, and when each last changed


def decoded(paths: Sequence[str], size: Size, owner: str) -> torch.Tensor:
    """The images as RGB uint8 (N, *size, 3), mapped from disk."""

    def decode() -> Iterator[torch.Tensor]:
        batches = in_batches(paths, DECODE_BATCH)
        for images in progress_bar(read_batches(batches, size), len(batches), "Decoding"):
            yield images.permute(0, 2, 3, 1)

    return cached(paths, owner, decode(), (*size, 3), np.dtype(np.uint8))


def cached(
    paths: Sequence[str],
    owner: str,
    batches: Iterator[torch.Tensor],
    row_shape: tuple[int, ...],
    dtype: np.dtype,
    version: str = "",
) -> torch.Tensor:
    """One row an image, mapped from disk. `batches` is drawn on only if the rows are not there yet.

    Each `owner` keeps one file a shape, which is rebuilt when `version` or any image is added, removed or changed.
    """
    root = _private_folder("decoded")
    remove_orphans()
    slot, shape = root / _digest([owner, row_shape]), (len(paths), *row_shape)
    file = slot / f"{_digest([version, *map(_stamp, paths)])}.{dtype.name}"
    needed = math.prod(shape) * dtype.itemsize
    with FileLock(f"{slot}.lock"):  # of several processes, one writes
        if not file.exists() or file.stat().st_size != needed:
            shutil.rmtree(slot, ignore_errors=True)
            slot.mkdir()
            _write(file, batches, needed)
            sources = {
                folder: os.stat(folder).st_mtime_ns for folder in {os.path.dirname(os.path.abspath(p)) for p in paths}
            }
            (slot / SOURCES).write_text(json.dumps(sources), encoding="utf-8")
        # Nothing writes to it. Torch has no read-only tensors, and a private mapping must fit in memory.
        return torch.from_numpy(np.memmap(file, dtype, mode="r+", shape=shape))


def by_content(key: Iterable[object], batches: Iterator[torch.Tensor], shape: tuple[int, ...]) -> torch.Tensor:
    """Teachers' embeddings in float16. Their `key` holds no path, so the files also serve on another machine."""
    file = _private_folder("targets") / f"{_digest([*key, shape])}.float16"
    needed = 2 * math.prod(shape)
    with FileLock(f"{file}.lock"):
        if not file.exists() or file.stat().st_size != needed:
            file.unlink(missing_ok=True)
            _write(file, batches, needed)
        return torch.from_numpy(np.memmap(file, np.float16, mode="c", shape=shape))


def remove_orphans() -> None:
    """Delete what a killed run left half written, and all pictures from folders that have since changed or gone."""
    for entry in (cache_folder() / "decoded").glob("*"):
        if re.fullmatch(CACHED["decoded"], entry.name) and not _is_current(entry):
            with suppress(Timeout, OSError), FileLock(f"{entry}.lock", timeout=0):  # whoever holds it is writing
                if not _is_current(entry):
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _private_folder(name: str) -> Path:
    """It holds pictures or embeddings of people."""
    (folder := cache_folder() / name).mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def _is_current(slot: Path) -> bool:
    try:
        return all(
            os.stat(folder).st_mtime_ns == time for folder, time in json.loads((slot / SOURCES).read_bytes()).items()
        )
    except OSError, ValueError:
        return False


def _write(file: Path, batches: Iterator[torch.Tensor], needed: int) -> None:
    if needed > shutil.disk_usage(file.parent).free:
        raise OSError(
            f"The cache needs {math.ceil(needed / 1e6):,} MB in {cache_folder()}. Free it, or move REID_ZOO_CACHE."
        )
    with atomic(file) as draft, draft.open("wb") as output:
        for rows in batches:
            output.write(rows.contiguous().numpy().data)


def _stamp(path: str) -> tuple[str, int, int, int]:
    status = os.stat(path)
    # The change time catches a replacement that keeps the size and the modification time, as `cp -p` can.
    return os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:16]
