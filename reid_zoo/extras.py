"""Packages that only some features need."""

from importlib import import_module
from typing import Any


def optional(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}. In a clone of reid_zoo, `pip install '.[{extra}]'` brings it."
        ) from error
