"""`reid-zoo evaluate`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reid_zoo.cli.arguments import require_free
from reid_zoo.cli.scorable import Training, scorable_for
from reid_zoo.cli.tables import print_table
from reid_zoo.data.benchmarks import benchmark_class
from reid_zoo.data.benchmarks.folder import OwnData
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.evaluation.protocols import MEASURES
from reid_zoo.evaluation.ranking import AveragePrecision
from reid_zoo.models.metric.module import MetricModule
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.storage.checkpoint import require_free_folder
from reid_zoo.zoo import catalogue
from reid_zoo.zoo.evaluation import Evaluation, record_scores
from reid_zoo.zoo.loading import locate

Ready = ReIDModel | MetricModule


def evaluate(
    models: list[str],
    data: list[str],
    root: str | None,
    test_fraction: float | None,
    ap: AveragePrecision,
    rerank: bool,
    record: bool,
    page: str | None,
    heat_maps: bool,
    overwrite: bool,
    as_json: bool,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
    options: list[str],
) -> None:
    if heat_maps and not page:
        raise ValueError("--heat-maps are drawn on the report, so add --report.")
    if page:
        require_free(page, ".html", overwrite)
    scorables = {name: scorable_for(name, options, device, precision) for name in models}
    ready = {name: one for name, one in scorables.items() if not isinstance(one, Training)}
    is_model = not options and isinstance(scorables[models[0]], ReIDModel)
    if record and (len(models) > 1 or not is_model or not _is_own_folder(models[0])):
        raise ValueError("--record needs one model, in a checkpoint folder.")
    if record:
        require_free_folder(locate(models[0]), overwrite=True)
    # Everything that can be refused is, before the first image is embedded.
    runs: list[tuple[str, ReIDDataModule, str, list[Ready] | Training]] = []
    for key in dict.fromkeys(data):
        benchmark = benchmark_class(key)(root=root, skip_unreadable=skip_unreadable)
        _set_test_fraction(benchmark, test_fraction, [_model(one) for one in ready.values()])
        print(benchmark.summary(), file=sys.stderr)
        runs += [(key, benchmark, *group) for group in _groups(ready, benchmark)]
        runs += [(key, benchmark, name, one) for name, one in scorables.items() if isinstance(one, Training)]
    if page and len(runs) > 1:
        raise ValueError("--report needs one model and one benchmark.")

    reports = []
    for key, benchmark, name, group in runs:
        evaluation = Evaluation(benchmark, ap=ap, rerank=rerank, progress=True)
        if isinstance(group, Training):
            evaluation.add_model(*(trained := group.models(key, benchmark)))
            ready[name] = trained[0]
        elif isinstance(group[0], MetricModule):
            evaluation.add_method(group[0])
        else:
            evaluation.add_model(*map(_model, group))
        reports.append({"model": " ".join([name, *options]), **evaluation.report()})
    if as_json:
        print(json.dumps(reports if len(reports) > 1 else reports[0], indent=2))
    else:
        _print_reports(reports)
        _print_origins(ready)
    if record:
        model = _model(ready[models[0]])
        for report in reports:
            record_scores(model, report)
        model.save_pretrained(locate(models[0]), overwrite=True)
    if page:
        from reid_zoo.reports.report import write_report

        title = ", ".join(Path(model).name for model in models)
        write_report(page, title, evaluation, heat_maps=heat_maps, overwrite=overwrite)
        print(f"The report is in {page}", file=sys.stderr)


def _is_own_folder(model: str) -> bool:
    """Not one in the Hub's cache."""
    return model in catalogue.checkpoints() or Path(model).expanduser().is_dir()


def _model(scorable: Ready) -> ReIDModel:
    return scorable.model if isinstance(scorable, MetricModule) else scorable


def _groups(scorables: dict[str, Ready], data: ReIDDataModule) -> Iterator[tuple[str, list[Ready]]]:
    """Each on its own, but for runs of one name that were each trained on another split, which pool into one mean."""
    data.test_protocols()
    namesakes: dict[str, dict[str, Ready]] = {}
    for name, scorable in scorables.items():
        namesakes.setdefault(name if isinstance(scorable, MetricModule) else scorable.title, {})[name] = scorable
    for title, group in namesakes.items():
        splits = [n for scorable in group.values() for n in data.unseen_splits(_model(scorable).record.trained_on)]
        if len(group) > 1 and len(set(splits)) == len(splits):
            yield title, list(group.values())
        else:
            yield from ((name, [scorable]) for name, scorable in group.items())


def _set_test_fraction(data: ReIDDataModule, given: float | None, models: list[ReIDModel]) -> None:
    """Divide own data as asked, or else as it was divided when a model was trained on it."""
    if not isinstance(data, OwnData):
        if given is not None:
            raise ValueError(f"--test-fraction is for your own data; {data.name} has its own splits.")
    elif given is not None:
        data.test_fraction = given
    else:
        earlier = {d.get("source"): d.get("test_fraction") for model in models for d in model.record.trained_on}
        data.test_fraction = earlier.get(data.source) or data.test_fraction


def _print_reports(reports: list[dict[str, Any]]) -> None:
    def percent(summary: dict[str, Any], measure: str) -> str:
        spread = f" ± {100 * summary['std'][measure]:.1f}" if "std" in summary else ""
        return f"{100 * summary[measure]:.1f}{spread}"

    rows = [
        (
            report["data"],
            report["model"],
            name + ", transductive" * report["transductive"],
            *(percent(summary, measure) for measure in MEASURES),
            f"{summary['valid_queries']} of {summary['queries']}",
            f"{summary['gallery']} {summary['unit']}",
            summary["trials"],
        )
        for report in reports
        for name, summary in report["protocols"].items()
    ]
    print(f"In percent, {reports[0]['ap']} AP{', re-ranked' * reports[0]['rerank']}")
    print_table(("Data", "Model", "Protocol", *MEASURES, "Valid queries", "Gallery", "Trials"), rows)


def _print_origins(scorables: dict[str, Ready]) -> None:
    """An outside model may have seen any benchmark, which a reader of the table must know."""
    records = {name: _model(scorable).record for name, scorable in scorables.items()}
    for name, record in records.items():
        if record.teachers:
            print(f"{name} learnt from {' and '.join(record.teachers)}.")
    for name, terms in {other["name"]: other["terms"] for r in records.values() for other in r.outside}.items():
        print(f"{name} was trained elsewhere. {terms}")
