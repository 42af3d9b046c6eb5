"""`reid-zoo evaluate`."""

import json
import sys
from pathlib import Path
from typing import Any

from reid_zoo.cli.arguments import require_free
from reid_zoo.cli.tables import print_table
from reid_zoo.data.benchmarks import benchmark_class
from reid_zoo.data.benchmarks.folder import OwnData
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.evaluation.protocols import MEASURES
from reid_zoo.evaluation.ranking import AveragePrecision
from reid_zoo.models.metric.module import MetricModule
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.hardware import choose_device
from reid_zoo.training.recipe import module_of
from reid_zoo.zoo import catalogue
from reid_zoo.zoo.evaluation import Evaluation, record_scores
from reid_zoo.zoo.loading import load_reid, locate


def evaluate(
    models: list[str],
    data: str,
    root: str | None,
    test_fraction: float | None,
    ap: AveragePrecision,
    rerank: bool,
    record: bool,
    page: str | None,
    overwrite: bool,
    as_json: bool,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    if record and (len(models) > 1 or not _is_own_folder(models[0])):
        raise ValueError("--record needs one model, in a checkpoint folder.")
    if page:
        require_free(page, ".html", overwrite)
    datamodule = benchmark_class(data)(root=root, skip_unreadable=skip_unreadable)
    evaluation = Evaluation(datamodule, ap=ap, rerank=rerank, progress=True)
    if len(models) == 1 and (method := _closed_form(models[0])):
        method.model.to(choose_device(device)).set_precision(precision)
        method.model.features.precision = method.model.precision
        _set_test_fraction(datamodule, test_fraction, method.model)
        evaluation.add_method(method)
    else:
        loaded = [load_reid(model, device=device, precision=precision) for model in models]
        _set_test_fraction(datamodule, test_fraction, loaded[0])
        evaluation.add_model(*loaded)
    report = evaluation.report()
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _print_report(report)
    if record:
        record_scores(loaded[0], report)
        loaded[0].save_pretrained(locate(models[0]), overwrite=True)
    if page:
        from reid_zoo.search.report import write_report

        write_report(page, ", ".join(Path(model).name for model in models), evaluation, overwrite=overwrite)
        print(f"The report is in {page}", file=sys.stderr)


def _is_own_folder(model: str) -> bool:
    """Not one in the Hub's cache."""
    return model in catalogue.checkpoints() or Path(model).expanduser().is_dir()


def _closed_form(name: str) -> MetricModule | None:
    """The method of a recipe that has no weights, if it needs no gradients and so can be solved for every split."""
    recipe = catalogue.recipes().get(name)
    if recipe is None or name in catalogue.list_models(pretrained=True):
        return None
    method = module_of(recipe)
    return method if isinstance(method, MetricModule) else None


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
    notes = ", re-ranked" * report["rerank"] + ", transductive" * report["transductive"]
    print(f"{report['data']}, in percent, {report['ap']} AP{notes}")
    print_table(("Protocol", *MEASURES, "Valid queries", "Gallery", "Trials"), rows)
