"""The model card: a checkpoint's README.md, with the header that the Hugging Face Hub reads."""

import re
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def model_card(config: Mapping[str, Any], parameters: int, dimensions: int | None) -> str:
    templates = Environment(
        loader=PackageLoader("reid_zoo.storage", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["percent"] = lambda fraction: f"{100 * fraction:.1f}"
    templates.filters["distinct"] = _distinct
    templates.filters["dataset_id"] = _dataset_id
    return templates.get_template("card.md.jinja").render(config, parameters=parameters, dimensions=dimensions)


def _distinct(sets: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A set counts once, whether a stage used it alone or among others."""
    return list({str(data | {"part_of": None}): data for data in sets}.values())


def _dataset_id(name: str) -> str:
    """A user's benchmark may have any name, but the Hub refuses a card whose id for it has other characters."""
    return re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-") or "unnamed"
