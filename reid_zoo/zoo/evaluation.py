"""Scoring models on a benchmark, with no Trainer."""

from collections.abc import Sequence
from typing import Any

from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import paths_in
from reid_zoo.evaluation.protocols import run_protocols, summarise
from reid_zoo.evaluation.ranking import AveragePrecision
from reid_zoo.models.base import ReIDModel


def evaluate(
    models: ReIDModel | Sequence[ReIDModel],
    data: ReIDDataModule,
    *,
    ap: AveragePrecision = "step",
    rerank: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """The main protocol's scores at the top, then all `protocols` and the sample `counts`, as JSON values.

    A model is tested on every split whose test people it cannot have been trained on. Several models, each
    trained on its own split, pool into one mean.
    """
    models = [models] if isinstance(models, ReIDModel) else models
    shares = [data.unseen_splits(model.record.trained_on) for model in models]
    splits = sorted(split for share in shares for split in share)
    if len(set(splits)) < len(splits):
        raise ValueError(f"Models are pooled only if each was trained on another split of {data.name}.")
    trials, images = [], set()
    for model, share in zip(models, shares, strict=True):
        protocols = data.test_protocols(share)
        paths = paths_in(protocols)
        embeddings = model.embed(paths, progress=progress)
        trials += run_protocols(
            protocols, embeddings, pool=model.pool, distance=model.own_distance, ap=ap, rerank=rerank
        )
        images.update(paths)
    summaries = summarise(trials)
    main = next(iter(summaries))
    return {
        **summaries[main],
        "protocol": main,
        "data": data.name,
        "ap": ap,
        "rerank": rerank,
        "splits": splits,
        "protocols": summaries,
        "counts": {"train_images": len(data.splits[splits[0]].train), "test_images": len(images)},
    }


def record_scores(model: ReIDModel, report: dict[str, Any]) -> None:
    """Keep a report's scores with the model, in place of any earlier ones taken the same way."""
    method = {key: report[key] for key in ("data", "ap", "rerank")}
    scores = model.record.scores + [{**method, "protocol": name, **s} for name, s in report["protocols"].items()]
    model.record.scores = list({tuple(s[key] for key in (*method, "protocol")): s for s in scores}.values())
