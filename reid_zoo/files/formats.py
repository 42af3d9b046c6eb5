"""Checksums and format versions."""

import hashlib
from pathlib import Path

from reid_zoo.files.places import StrPath

SHORT = 12  # hexadecimal digits


def checksum(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:SHORT]


def file_fingerprint(path: StrPath) -> str:
    return checksum(path)[:SHORT]


def require_format(source: StrPath, found: object, latest: int) -> None:
    if found not in range(1, latest + 1):
        raise ValueError(f"{source} has format version {found}; this reid_zoo reads {latest}. Upgrade it.")
