"""`reid-zoo list`."""

import json
from pathlib import Path
from typing import Any

from reid_zoo.cli.tables import print_table
from reid_zoo.files import user_zoo
from reid_zoo.storage.layout import CONFIG, WEIGHTS
from reid_zoo.zoo.catalogue import DEFAULT_MODEL, READY_MADE, checkpoints, list_models


def list_zoo(pretrained: bool, as_json: bool) -> None:
    folders = checkpoints()
    entries = {name: _entry(name, folders.get(name)) for name in list_models(pretrained)}
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    rows = []
    for name, entry in entries.items():
        plain = [s for s in entry.get("scores", []) if not s["rerank"]]
        scores = [_score(score) for score in plain[:1]]
        size = f"{entry['bytes'] / 1e6:.0f} MB" if "bytes" in entry else ""
        rows.append((f"{name} (default)" if name == DEFAULT_MODEL else name, entry["weights"], size, *scores))
    print_table(("Name", "Weights", "Size", "Score"), rows)


def _score(score: dict[str, Any]) -> str:
    """Of the stored weights. Those that were fitted to one of ten splits can only be scored on that one."""
    trials = f"mean of {score['trials']} trials" if score["trials"] > 1 else "one split"
    return f"{score['mAP']:.1%} mAP, {score['rank1']:.1%} rank-1 on {score['data']} ({score['protocol']}, {trials})"


def _entry(name: str, folder: Path | None) -> dict[str, Any]:
    if folder is None:
        return {"weights": "none needed" if name in READY_MADE else "recipe only"}
    try:
        details = {
            "bytes": (folder / WEIGHTS).stat().st_size,
            "scores": json.loads((folder / CONFIG).read_bytes())["scores"],
        }
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
    ):  # one bad folder must not hide the others; `load` gives the cause
        return {"weights": "damaged", "folder": str(folder)}
    return {"weights": "yours" if folder.parent == user_zoo() else "shipped", "folder": str(folder), **details}
