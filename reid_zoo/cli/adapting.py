"""`reid-zoo adapt` and `reid-zoo calibrate`: fitting a model to your cameras."""

import sys
from pathlib import Path

from reid_zoo.cli.arguments import stem_for
from reid_zoo.matching.cameras import MIN_PEOPLE
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.storage.checkpoint import require_free_folder
from reid_zoo.zoo.loading import load_reid


def adapt(
    folder: str,
    output: str | None,
    overwrite: bool,
    model: str,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    loaded = load_reid(model, device=device, precision=precision)
    target = _target(loaded, output, "adapted", overwrite)
    adapted = loaded.adapt(folder, skip_unreadable=skip_unreadable, progress=True)
    adapted.save_pretrained(target, overwrite=overwrite)
    found = adapted.record.training["adaptation"]
    counts = ", ".join(f"{count} in {camera}" for camera, count in zip(adapted.cameras, found["people"], strict=True))
    print(f"People found, roughly: {counts}. Saved the model in {target}", file=sys.stderr)
    if not found["corrected"]:
        print(f"It embeds as before: a correction takes {MIN_PEOPLE} people in each of two cameras.", file=sys.stderr)


def calibrate(
    data: list[str],
    root: str | None,
    output: str | None,
    overwrite: bool,
    model: str,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    from reid_zoo.data.benchmarks import benchmark_class
    from reid_zoo.data.benchmarks.folder import OwnData
    from reid_zoo.zoo.calibration import calibrate

    sets = [benchmark_class(name)(root=root, skip_unreadable=skip_unreadable) for name in data]
    for one in sets:
        if isinstance(one, OwnData):
            one.test_fraction = 0
        print(one.summary(), file=sys.stderr)
    loaded = load_reid(model, device=device, precision=precision)
    target = _target(loaded, output, "calibrated", overwrite)
    threshold = calibrate(loaded, *sets, progress=True)
    loaded.save_pretrained(target, overwrite=overwrite)
    print(f"Saved the model with a threshold of {threshold:.4f} in {target}", file=sys.stderr)


def _target(model: ReIDModel, output: str | None, kind: str, overwrite: bool) -> Path:
    target = Path(output or stem_for(model.title, kind)).expanduser()
    require_free_folder(target, overwrite)
    return target
