"""Where the zoo keeps things, and how it writes them without losing a file or leaving half of one."""

from reid_zoo.files.formats import file_fingerprint, fingerprint, require_format
from reid_zoo.files.places import StrPath, cache_folder, packaged, user_zoo
from reid_zoo.files.saving import atomic, refuse_existing

__all__ = [
    "StrPath",
    "atomic",
    "cache_folder",
    "file_fingerprint",
    "fingerprint",
    "packaged",
    "refuse_existing",
    "require_format",
    "user_zoo",
]
