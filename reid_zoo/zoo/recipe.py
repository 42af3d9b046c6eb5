"""The LightningModule that a recipe describes."""

import json
from argparse import ArgumentError
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser
from lightning.pytorch import LightningModule


def module_of(recipe: Path, options: Sequence[str] = ()) -> Any:
    """Before any training, with `options` such as "--model.depth=6". It imports the classes that `recipe` names."""
    content = yaml.safe_load(recipe.read_bytes())
    if not isinstance(content, dict) or not isinstance(content.get("model"), dict):
        raise ValueError(f"{recipe} is no recipe: it has no model section with a class_path.")
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(LightningModule, "model")
    try:
        config = parser.parse_args([f"--model={json.dumps(content['model'], default=str)}", *options])
    except ArgumentError as error:
        raise ValueError(str(error)) from error
    config.pop("model.init_args.start_from", None)
    try:
        return parser.instantiate(config).model
    except ValueError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:  # the parser buries it in a report, as of a model that has no weights yet
            cause = cause.__cause__
        raise cause from None
