"""The names in a checkpoint's folder and address. Listing models needs them, and must not wait for torch."""

from pathlib import Path

from reid_zoo.files.scratch import JOURNAL, PREFIX, sweep

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
CARD = "README.md"
FILES = (WEIGHTS, CONFIG, CARD)
HUB_PREFIX = "hf://"


def checkpoints_in(zoo: Path) -> dict[str, Path]:
    """Its checkpoint folders by name. Hidden ones are drafts."""
    for journal in list(zoo.glob(f"*/{PREFIX}*/{JOURNAL}")):
        sweep(journal.parents[1])  # or a killed save would hide the model, and a shipped one might take its name
    return {config.parent.name: config.parent for config in sorted(zoo.glob(f"[!.]*/{CONFIG}"))}
