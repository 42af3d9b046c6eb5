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


def pretrained(part: str, source: str, role: str) -> Any:
    """Load a class of transformers from the Hub or a folder. No code of the source's is run."""
    transformers = optional("transformers", "text")
    transformers.logging.set_verbosity_error()  # one tower of a model would list the other's weights as unused
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, part).from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot load the {role} {source}: {str(error).splitlines()[0]}") from error
