"""Running the user's own Python files, so that what they define can be named."""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def import_file(file: Path) -> None:
    """Import it as a module of its own name, which a recipe's `class_path` can then begin with."""
    if not file.is_file() or file.suffix != ".py":
        raise FileNotFoundError(f"There is no Python file at {file} to import.")
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    importlib.invalidate_caches()
    if Path(importlib.import_module(file.stem).__file__ or "").resolve() != file.resolve():
        raise ValueError(f"{file} has the name of another module. Rename it.")


def without_imports(arguments: list[str]) -> tuple[list[str], list[Path]]:
    """The arguments other than `--import FILE`, and those files."""
    words = iter(word for given in arguments for word in (given.split("=", 1) if "--import=" in given else [given]))
    rest, files = [], []
    for word in words:
        if word == "--import":
            files.append(Path(next(words, "")).expanduser().absolute())
        else:
            rest.append(word)
    return rest, files


def files_of(recipe: Any, folder: Path) -> Iterator[Path]:
    """Those that a recipe in `folder` lists under `imports`, and those beside it that its class paths name."""
    if isinstance(recipe, dict):
        listed = recipe.get("imports") or []
        yield from (folder / Path(file).expanduser() for file in ([listed] if isinstance(listed, str) else listed))
        yield from beside(str(recipe.get("class_path", "")), folder)
    for part in recipe.values() if isinstance(recipe, dict) else recipe if isinstance(recipe, list) else ():
        yield from files_of(part, folder)


def beside(class_path: str, folder: Path) -> Iterator[Path]:
    module, _, name = class_path.partition(".")
    if module.isidentifier() and name.isidentifier() and name[0].isupper() and (folder / f"{module}.py").is_file():
        yield folder / f"{module}.py"
