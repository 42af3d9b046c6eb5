"""The list, kept in a folder, of the files that we wrote there. No other file is ever replaced."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

from reid_zoo.files.formats import checksum, require_format
from reid_zoo.files.moves import is_inside

MANIFEST = ".reid_zoo.json"
FORMAT_VERSION = 1


def write_manifest(draft: Path, staying: Mapping[str, str] = {}, besides: Collection[str] = ()) -> None:
    """List the checksums of the draft's files `besides` some, and of those that are `staying` in the folder."""
    found = {file.relative_to(draft).as_posix(): file for file in sorted(draft.rglob("*")) if file.is_file()}
    files = {**staying, **{name: checksum(file) for name, file in found.items() if name not in besides}}
    manifest = {"format_version": FORMAT_VERSION, "files": files}
    (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def is_plain_file(folder: Path, name: str) -> bool:
    """Whether it is a file that really lies in this resolved folder."""
    return (folder / name).is_file() and is_inside(folder, name)


def recorded_files(folder: Path) -> dict[str, str]:
    """The files that we wrote there, with the checksums that they had then."""
    return _read(folder / MANIFEST) if is_plain_file(folder, MANIFEST) else {}


def unchanged_files(folder: Path) -> list[str]:
    """The manifest, and the files in it that are still as we wrote them. One that was edited is the user's."""
    if not is_plain_file(folder, MANIFEST):
        return []
    listed = _read(folder / MANIFEST)
    return [MANIFEST, *(n for n in listed if is_plain_file(folder, n) and checksum(folder / n) == listed[n])]


def _read(file: Path) -> dict[str, str]:
    try:
        manifest = json.loads(file.read_bytes())
        version = manifest["format_version"]
        files = dict(manifest["files"].items()) if version == FORMAT_VERSION else {}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{file} is damaged, so it is not known which files may be replaced. Delete it, or choose another folder."
        ) from error
    require_format(file, version, FORMAT_VERSION)
    return files
