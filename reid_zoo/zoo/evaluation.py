"""Scoring models on a benchmark, with no Trainer."""

from collections.abc import Sequence
from typing import Any

import torch

from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import Protocol, Sample, paths_in, samples_in
from reid_zoo.evaluation.protocols import Trial, run_protocols, summarise
from reid_zoo.evaluation.ranking import AveragePrecision
from reid_zoo.networks.reid import ReIDModel


class Evaluation:
    """Gathers trials over the splits of one benchmark."""

    def __init__(
        self, data: ReIDDataModule, *, ap: AveragePrecision = "step", rerank: bool = False, progress: bool = False
    ) -> None:
        self.data, self.ap, self.rerank, self.progress = data, ap, rerank, progress
        self.trials: list[Trial] = []
        self.splits: list[int] = []
        self.transductive = rerank
        self.first: tuple[ReIDModel, Protocol, dict[str, torch.Tensor]] | None = None  # for a closer look

    def add_model(self, *models: ReIDModel) -> None:
        """Score each model on every split whose test people it cannot have been trained on."""
        unseen = [self.data.unseen_splits(model.record.trained_on) for model in models]
        taken = [split for splits in (self.splits, *unseen) for split in splits]
        if len(set(taken)) < len(taken):
            raise ValueError(f"Models are pooled only if each was trained on another split of {self.data.name}.")
        for model, splits in zip(models, unseen, strict=True):
            samples = {sample.path: sample for sample in samples_in(self.data.test_protocols(splits))}
            self.transductive |= model.record.saw_unlabelled(samples)
            self._score(model, splits, embedded(model, list(samples.values()), self.progress))

    def add_method(self, method: Any, frames: dict[str, torch.Tensor] | None = None) -> None:
        """A `MetricModule`, solved anew for each split. `frames` holds features by path, and gains the rest."""
        splits, features = self.data.unseen_splits(method.model.record.trained_on), method.model.features
        paths = [sample.path for n in splits for sample in self.data.splits[n].train]
        frames = {} if frames is None else frames
        paths = [
            path for path in dict.fromkeys(paths + paths_in(self.data.test_protocols(splits))) if path not in frames
        ]
        frames.update(
            zip(paths, features.embed(paths, progress=self.progress)[:, : method.model.frame_size], strict=True)
        )
        self.transductive |= method.transductive or features.record.saw_unlabelled(frames)
        for number in splits:
            train, test = self.data.splits[number].train, paths_in(self.data.test_protocols([number]))
            vectors = torch.stack([frames[path] for path in (*(sample.path for sample in train), *test)])
            model = method.solve(vectors if method.transductive else vectors[: len(train)], train)
            self._score(model, [number], model.mapped(vectors[len(train) :]))

    def report(self) -> dict[str, Any]:
        """The main protocol's scores at the top, then all `protocols` and the sample `counts`, as JSON values."""
        summaries, splits = summarise(self.trials), sorted(self.splits)
        main = next(iter(summaries))
        train, test = self.data.splits[splits[0]].train, paths_in(self.data.test_protocols(splits))
        return {
            **summaries[main],
            "protocol": main,
            "data": self.data.name,
            "ap": self.ap,
            "rerank": self.rerank,
            "transductive": self.transductive,
            "splits": splits,
            "protocols": summaries,
            "counts": {"train_images": len(train), "test_images": len(test)},
        }

    def _score(self, model: ReIDModel, splits: list[int], embeddings: torch.Tensor) -> None:
        protocols = self.data.test_protocols(splits)
        ranked = embeddings if model.own_distance else embeddings.to(model.pixel_mean.device)
        self.trials += run_protocols(
            protocols, ranked, pool=model.pool, distance=model.own_distance, ap=self.ap, rerank=self.rerank
        )
        self.splits += splits
        self.first = self.first or (model, protocols[0], dict(zip(paths_in(protocols), embeddings, strict=True)))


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
    evaluation = Evaluation(data, ap=ap, rerank=rerank, progress=progress)
    evaluation.add_model(*(model.embedder() for model in (models if isinstance(models, Sequence) else [models])))
    return evaluation.report()


def embedded(model: ReIDModel, samples: Sequence[Sample], progress: bool) -> torch.Tensor:
    """An adapted model is told the cameras that it knows."""
    cameras = [sample.camera if sample.camera in model.cameras else None for sample in samples]
    return model.embed([sample.path for sample in samples], camera=cameras, progress=progress)


def record_scores(model: ReIDModel, report: dict[str, Any]) -> None:
    """Keep a report's scores with the model, in place of any earlier ones taken the same way."""
    method = {key: report[key] for key in ("data", "ap", "rerank")}
    new = [
        {**method, "transductive": report["transductive"], "protocol": p, **s} for p, s in report["protocols"].items()
    ]
    model.record.scores = list(
        {tuple(s[key] for key in (*method, "protocol")): s for s in model.record.scores + new}.values()
    )
