"""Checks that several commands make of their arguments, before any slow work."""

import re
from pathlib import Path

from reid_zoo.data.images import as_list, find_unreadable
from reid_zoo.files import refuse_existing


def require_free(output: str, suffix: str, overwrite: bool) -> None:
    if not output.endswith(suffix) or Path(output).is_dir():
        raise ValueError(f"The output must be a {suffix} file; got {output}.")
    if not overwrite:
        refuse_existing(Path(output).expanduser())


def stem_for(*names: str | None) -> str:
    """A file name in the working folder, whatever a stranger's checkpoint calls itself."""
    return re.sub(r"[^\w-]", "_", "-".join(filter(None, names)))


def image_paths(sources: list[str], skip_unreadable: bool) -> list[str]:
    for source in sources:
        if not Path(source).expanduser().exists():
            raise FileNotFoundError(f"There is no image or folder at {source}.")
    paths = [str(path) for source in sources for path in as_list(source)]
    unreadable = find_unreadable(paths) if skip_unreadable else set()
    if unreadable.issuperset(paths):
        raise ValueError(f"None of the images in {', '.join(sources)} can be read.")
    return [path for path in paths if path not in unreadable]
