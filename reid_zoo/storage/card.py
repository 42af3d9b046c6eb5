"""The model card: a checkpoint's README.md, with the header that the Hugging Face Hub reads."""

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
    return templates.get_template("card.md.jinja").render(config, parameters=parameters, dimensions=dimensions)
