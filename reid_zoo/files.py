"""Where the zoo keeps things, and how it writes them without leaving half a file."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

StrPath = str | os.PathLike[str]

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def user_zoo() -> Path:
    """The folder of the user's own checkpoints."""
    return Path(os.environ.get("REID_ZOO_HOME") or platformdirs.user_data_dir("reid_zoo")).expanduser()


def cache_folder() -> Path:
    """The folder of decoded and rendered images, all of which can be made again."""
    return Path(os.environ.get("REID_ZOO_CACHE") or platformdirs.user_cache_dir("reid_zoo")).expanduser()


def packaged(name: str) -> Path:
    """The shipped `configs` or `checkpoints`: inside the package in a wheel, beside it in a checkout."""
    inside = Path(__file__).parent / name
    return inside if inside.is_dir() else Path(__file__).parent.parent / name


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def file_fingerprint(path: StrPath) -> str:
    return fingerprint(Path(path).read_bytes())


def require_format(source: StrPath, found: object, latest: int) -> None:
    if found not in range(1, latest + 1):
        raise ValueError(f"{source} has format version {found}; this reid_zoo reads {latest}. Upgrade it.")


def refuse_existing(target: Path) -> None:
    """Raise unless `target` is free. An empty folder counts as free."""
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise FileExistsError(f"{target} already exists. Choose another name, or ask to overwrite it.")


@contextmanager
def atomic(target: StrPath, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, which becomes `target` only if the block succeeds."""
    target = Path(target).expanduser().resolve()
    if not overwrite:
        refuse_existing(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            if not overwrite:
                refuse_existing(target)
            if draft.is_dir() and target.is_dir():
                _swap_folder(draft, target)
            else:
                draft.replace(target)
    except Exception as error:  # libraries written in Rust or C pass the system's words on in errors of their own
        if cause := next((text for text in map(os.strerror, NO_ROOM) if text in str(error)), None):
            raise OSError(
                f"There is no room to write {target} ({cause}). Free some space; nothing was lost."
            ) from error
        raise


def _swap_folder(draft: Path, target: Path) -> None:
    # No system renames one folder over another, so the old one steps aside until the new one is in place.
    old = target.rename(target.with_name(f"{draft.parent.name}-replaced"))
    try:
        draft.rename(target)
    except OSError:
        old.rename(target)
        raise
    shutil.rmtree(old)
