"""`reid-zoo add`."""

import sys
from pathlib import Path
from typing import Any

from reid_zoo.files import user_zoo
from reid_zoo.networks.wrapped import wrap
from reid_zoo.zoo.catalogue import NAME, list_models
from reid_zoo.zoo.loading import load, require_true_name


def add(source: str, name: str | None, overwrite: bool, **wrapping: Any) -> None:
    """`wrapping` holds the arguments of `wrap`, each None unless it was given."""
    model = _model(source, name, {option: value for option, value in wrapping.items() if value is not None})
    name = name or model.record.name
    if name is None or not NAME.fullmatch(name):
        raise ValueError("Give the model a --name of letters, digits, '-', '_' and '.', such as ide-warehouse.")
    require_true_name(name, model.record)
    if name in list_models(pretrained=True) and not overwrite:
        raise FileExistsError(f"The zoo already has {name}. Use --name or --overwrite.")
    model.record.name = name
    folder = model.save_pretrained(user_zoo() / name, overwrite=overwrite)
    print(f"Added {name} in {folder}", file=sys.stderr)


def _model(source: str, name: str | None, wrapping: dict[str, Any]) -> Any:
    if Path(source).suffix.lower() in (".onnx", ".xml"):
        if not wrapping.keys() >= {"input_size", "mean", "std"}:  # a wrong guess would only show as poor accuracy
            raise ValueError(f"Say what {source} takes: --input-size H W --mean R G B --std R G B [--color bgr].")
        for option in ("mean", "std"):
            wrapping[option] *= 3 if len(wrapping[option]) == 1 else 1
        return wrap(source, name=name, **wrapping)
    in_run = Path(source, "model")
    model = load(in_run if in_run.is_dir() else source, device="cpu")
    if wrapping:
        raise ValueError(f"{source} knows its own preprocessing. Those options are for .onnx and .xml files.")
    return model
