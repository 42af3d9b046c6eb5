"""`reid-zoo add`."""

import sys
from pathlib import Path

from reid_zoo.files import user_zoo
from reid_zoo.models.record import Record
from reid_zoo.zoo.catalogue import NAME, list_models, load


def add(source: str, name: str | None, overwrite: bool) -> None:
    in_run = Path(source, "model")
    model = load(in_run if in_run.is_dir() else source, device="cpu")
    name = name or model.record.name
    if name is None or not NAME.fullmatch(name):
        raise ValueError("Give the model a --name of letters, digits, '-', '_' and '.', such as ide-warehouse.")
    _check_claim(name, model.record)
    if name in list_models(pretrained=True) and not overwrite:
        raise FileExistsError(f"The zoo already has {name}. Use --name or --overwrite.")
    model.record.name = name
    folder = model.save_pretrained(user_zoo() / name, overwrite=overwrite)
    print(f"Added {name} in {folder}", file=sys.stderr)


def _check_claim(name: str, record: Record) -> None:
    """A name that ends in a benchmark promises weights trained on it."""
    from reid_zoo.data.benchmarks import BENCHMARKS  # imports Lightning

    claimed = max((benchmark for benchmark in BENCHMARKS if name.endswith(f"-{benchmark}")), key=len, default=None)
    actual = record.trained_on[-1]["name"] if record.trained_on else "no recorded data"
    if claimed not in (None, actual):
        raise ValueError(f"The name {name} says that the model was trained on {claimed}, but it was on {actual}.")
