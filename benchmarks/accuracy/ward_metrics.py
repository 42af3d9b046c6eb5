"""The learnt metrics on WARD's ten splits, over MCM and over IDE features.

What the sources leave open is chosen within each split, by halving its training people.

python -m benchmarks.accuracy.ward_metrics [FEATURES...]
"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import product

import torch

from reid_zoo.data.benchmarks import WARD
from reid_zoo.data.benchmarks.base import random_halves
from reid_zoo.data.samples import Protocol, Split, paths_in
from reid_zoo.evaluation.protocols import run_protocols, summarise
from reid_zoo.metric_learning.codebook import Mixture
from reid_zoo.models.metric.module import MetricModule
from reid_zoo.zoo.evaluation import Evaluation

COMPONENTS = [{"components": count} for count in (30, 60, 120)]
MIXTURES = [Mixture(*options) for options in product((150, 600), (64, 256), ("shared", "diagonal"))]
PUBLISHED = {"learner": "label-free", "camera_offsets": False}
METHODS = {
    "label-free KISSME, as published": (PUBLISHED, COMPONENTS),
    "label-free KISSME, as published, sampled": (PUBLISHED | {"negatives": "sampled"}, COMPONENTS),
    "label-free KISSME, with camera offsets": ({"learner": "label-free"}, COMPONENTS),
    "supervised KISSME": ({"learner": "kissme"}, COMPONENTS),
}
DEEP_METHODS = {
    "XQDA": ({"track_means": True}, [{}]),
    "GMM+XQDA": ({"track_means": True}, [{"mixture": mixture} for mixture in MIXTURES]),
    "GMM+XQDA, training frames only": ({"track_means": True}, [{"mixture": Mixture(600, 256, transductive=False)}]),
}


def with_splits(*splits):
    data = WARD()
    data.splits = list(splits)
    return data


def solved(evaluation, method, frames, options):
    vars(method).update(options)
    evaluation.add_method(method, frames)
    return evaluation


def for_half(options):
    """A mixture needs Gaussians in proportion to its tracks, so half as many people are given half as many."""
    mixture = options.get("mixture")
    return options if mixture is None else {"mixture": replace(mixture, size=mixture.size // 2)}


def euclidean(model, data, frames):
    protocols = data.test_protocols(range(len(data.splits)))
    embeddings = torch.stack([frames[path] for path in paths_in(protocols)])
    return summarise(run_protocols(protocols, embeddings, pool=model.pool, distance=model.own_distance))["general"]


def row(features, name, report, note=""):
    cells = (f"{m} {100 * report[m]:.1f} ± {100 * report['std'][m]:.1f}" for m in ("mAP", "rank1"))
    print(f"{features} | {name} | {' | '.join(cells)} | {note}", flush=True)


def main(*names):
    for features in names or ("mcm", "ide-market1501"):
        frames, data = {}, WARD()
        for name, (fixed, choices) in (METHODS | ({} if features == "mcm" else DEEP_METHODS)).items():
            method, outer, chosen = MetricModule(features, **fixed), Evaluation(data), Counter()
            for number, split in enumerate(data.splits):
                train, held_back = random_halves(split.train)[0]
                inner = with_splits(Split(train, [Protocol("general", held_back, held_back, by_track=True)]))
                best = choices[0]
                if len(choices) > 1:
                    scores = [solved(Evaluation(inner), method, frames, for_half(c)).report()["mAP"] for c in choices]
                    best = choices[scores.index(max(scores))]
                outer.trials += solved(Evaluation(with_splits(split)), method, frames, best).trials
                outer.splits.append(number)
                chosen[str(*best.values())] += 1
            row(features, name, outer.report(), dict(chosen))
        row(features, "Euclidean", euclidean(method.model.features, data, frames))


if __name__ == "__main__":
    main(*sys.argv[1:])
