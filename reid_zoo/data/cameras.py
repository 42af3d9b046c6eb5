"""Telling cameras' folders from people's."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from reid_zoo.files import StrPath

CAMERA = re.compile(r"(c|view)[ _-]?\d\d?|cam(era)?([ _-]?\d+|[ _-]\w+|[a-d])", re.IGNORECASE)


def named_like_cameras(names: Collection[str]) -> bool:
    return bool(names) and all(map(CAMERA.fullmatch, names))


def seem_cameras(upper: Collection[str], lower: Collection[str]) -> bool:
    """Whether, of the distinct names on two levels of a tree, the upper are cameras. There are fewer than people."""
    return (named_like_cameras(upper) or len(lower) > len(upper)) and not named_like_cameras(lower)


def cameras_below(folder: StrPath, paths: Sequence[str], known: Collection[str]) -> list[str | None]:
    """For each file its first folder below `folder`, if that is a `known` camera and so are most of the others.

    No other level counts, since tracks, people and the folders above are often numbered just like cameras.
    """
    root = Path(os.path.abspath(os.path.expanduser(folder)))
    levels = [Path(os.path.abspath(path)).parts[len(root.parts) : -1] for path in paths]
    first = [names[0] if names else None for names in levels]
    if 2 * len(set(first) & set(known)) <= len(set(first)):
        return [None] * len(paths)
    if root.name in known:
        raise ValueError(f"{folder} is named like a camera, and so are the folders in it. Say which camera is meant.")
    return [name if name in known else None for name in first]
