"""Where the zoo keeps things."""

import os
from pathlib import Path

import platformdirs

StrPath = str | os.PathLike[str]

CACHED = {  # by folder of the cache, the names that are ours: the user or other programs may keep files there too
    "decoded": r"[0-9a-f]{16}(-[0-9a-f]{16}\.\w+)?",
    "detections": r"[0-9a-f]{16}\.jsonl",
    "targets": r"[0-9a-f]{16}\.float16",
}


def user_zoo() -> Path:
    """The folder of the user's own checkpoints."""
    return Path(os.environ.get("REID_ZOO_HOME") or platformdirs.user_data_dir("reid_zoo")).expanduser()


def cache_folder() -> Path:
    """The folder of decoded and rendered images, all of which can be made again."""
    return Path(os.environ.get("REID_ZOO_CACHE") or platformdirs.user_cache_dir("reid_zoo")).expanduser()


def packaged(name: str) -> Path:
    """The shipped `configs` or `checkpoints`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name
