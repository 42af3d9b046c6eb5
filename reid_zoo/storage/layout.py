"""The names in a checkpoint's folder and address. Listing models needs them, and must not wait for torch."""

from pathlib import Path

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
CARD = "README.md"
FILES = (WEIGHTS, CONFIG, CARD)
HUB_PREFIX = "hf://"


def checkpoints_in(zoo: Path) -> dict[str, Path]:
    """Its checkpoint folders by name. Hidden ones are drafts."""
    return {config.parent.name: config.parent for config in sorted(zoo.glob(f"[!.]*/{CONFIG}"))}
