"""Self-contained HTML pages of ranked crops."""

import base64
import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from reid_zoo.files import StrPath, atomic
from reid_zoo.io.images import read_image

THUMBNAIL = (96, 192)
POLICY = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # in the head of every page


class Tile(NamedTuple):
    picture: str | Image.Image | None  # a path or an image
    label: str
    note: str = ""
    mark: str = ""  # "right", "wrong", "accepted" or nothing
    camera: str | None = None


class Row(NamedTuple):
    query: Tile
    results: Sequence[Tile]


def write_page(file: StrPath, template: str, *, overwrite: bool = False, **content: Any) -> None:
    """All text is escaped, and the page may load nothing from anywhere."""
    pages = Environment(loader=PackageLoader("reid_zoo.reports"), autoescape=True, undefined=StrictUndefined)
    thumbnails = cache(_thumbnail)
    pages.filters["inline"] = lambda picture: thumbnails(picture) if isinstance(picture, str) else _inline(picture)
    pages.filters["percent"] = lambda fraction: f"{100 * fraction:.1f}"
    with atomic(file, overwrite=overwrite, private=True) as draft:
        draft.write_text(pages.get_template(template).render(content), encoding="utf-8", errors="replace")


def is_page(file: Path) -> bool:
    """Whether `write_page` wrote it."""
    return file.is_file() and POLICY in file.read_bytes()


def _thumbnail(path: str) -> str:
    try:
        image = read_image(path)
    except OSError, ValueError:  # a saved gallery outlives its files
        return ""
    return _inline(image, "jpeg")


def _inline(image: Image.Image | None, kind: str = "png") -> str:
    if image is None:
        return ""
    image = image.copy()
    image.thumbnail(THUMBNAIL)
    image.save(encoded := io.BytesIO(), kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
