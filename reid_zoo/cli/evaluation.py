"""`reid-zoo evaluate`."""

import json
from typing import Any

from reid_zoo.cli.tables import print_table
from reid_zoo.data.benchmarks import benchmark_class
from reid_zoo.data.benchmarks.folder import OwnData
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.evaluation.protocols import MEASURES
from reid_zoo.evaluation.ranking import AveragePrecision
from reid_zoo.models.base import ReIDModel
from reid_zoo.zoo import catalogue, evaluation


def evaluate(
    models: list[str],
    data: str,
    root: str | None,
    test_fraction: float | None,
    ap: AveragePrecision,
    rerank: bool,
    record: bool,
    as_json: bool,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    if record and (len(models) > 1 or not catalogue.locate(models[0]).is_dir()):
        raise ValueError("--record needs one model, in a checkpoint folder.")
    datamodule = benchmark_class(data)(root=root, skip_unreadable=skip_unreadable)
    loaded = [catalogue.load(model, device=device, precision=precision) for model in models]
    _set_test_fraction(datamodule, test_fraction, loaded[0])
    report = evaluation.evaluate(loaded, datamodule, ap=ap, rerank=rerank, progress=True)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _print_report(report)
    if record:
        evaluation.record_scores(loaded[0], report)
        loaded[0].save_pretrained(catalogue.locate(models[0]), overwrite=True)


def _set_test_fraction(data: ReIDDataModule, given: float | None, model: ReIDModel) -> None:
    """Divide own data as asked, or else as it was divided when the model was trained on it."""
    if not isinstance(data, OwnData):
        if given is not None:
            raise ValueError(f"--test-fraction is for your own data; {data.name} has its own splits.")
    elif given is not None:
        data.test_fraction = given
    else:
        earlier = {trained.get("source"): trained.get("test_fraction") for trained in model.record.trained_on}
        data.test_fraction = earlier.get(data.source) or data.test_fraction


def _print_report(report: dict[str, Any]) -> None:
    def percent(summary: dict[str, Any], measure: str) -> str:
        spread = f" ± {100 * summary['std'][measure]:.1f}" if "std" in summary else ""
        return f"{100 * summary[measure]:.1f}{spread}"

    rows = [
        (
            name,
            *(percent(summary, measure) for measure in MEASURES),
            f"{summary['valid_queries']} of {summary['queries']}",
            f"{summary['gallery']} {summary['unit']}",
            summary["trials"],
        )
        for name, summary in report["protocols"].items()
    ]
    print(f"{report['data']}, in percent, {report['ap']} AP{', re-ranked' if report['rerank'] else ''}")
    print_table(("Protocol", *MEASURES, "Valid queries", "Gallery", "Trials"), rows)
