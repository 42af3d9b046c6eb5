"""Reading recipes."""

import json
import pkgutil
from argparse import ArgumentError
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser
from lightning.pytorch import LightningModule

from reid_zoo.zoo.catalogue import DEFAULT_MODEL, list_models, recipes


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


def how_to_train(name: str) -> str:
    """The advice for a recipe that has no weights yet."""
    contents, ready = {key: yaml.safe_load(file.read_bytes()) for key, file in recipes().items()}, list_models(True)
    module, data = (_class_path(contents[name], part) for part in ("model", "data"))
    alike = [key for key, content in contents.items() if _class_path(content, "model") == module]
    starts = {key: contents[key]["model"].get("init_args", {}).get("start_from") for key in alike}
    quick = [key for key in alike if _class_path(contents[key], "data") == data and starts[key] and not starts[name]]
    benchmark: Any = pkgutil.resolve_name(data) if data else None
    public = hasattr(benchmark, "homepage")
    command = f"reid-zoo fit --config {name}{' --data.root FOLDER' * public}"
    lines = [f"{name} is a recipe with no weights yet."]
    lines += [f"Get {benchmark.name} from {benchmark.homepage}", f"Terms: {benchmark.terms}"] if public else []
    lines += [f"Train it{', in practice on a GPU' * public}, with `{command}`, then `reid-zoo add` the run's folder."]
    lines += [f"The recipe {key} is quicker, as it starts from trained weights." for key in quick if key not in ready]
    return "\n".join([*lines, f"Ready to use meanwhile: {', '.join(sorted({*alike} & {*ready}) or [DEFAULT_MODEL])}."])


def _class_path(recipe: dict[str, Any], part: str) -> str | None:
    return recipe[part].get("class_path") if isinstance(recipe.get(part), dict) else None
