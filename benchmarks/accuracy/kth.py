"""Real changes of clothes: 22 people of the KTH walking videos, in grey, outdoors against an indoor gallery.

They wear another coat in `changed.csv`, and mostly the same clothes in `control.csv`. Both tables are in
$REID_ZOO_DATA/kth. Intervals hold 95% of the scores when the queries' people are drawn anew, with replacement.

python -m benchmarks.accuracy.kth [MODEL...]    # each is also compared with the first
"""

import os
import sys
from pathlib import Path

import numpy as np

import reid_zoo
from benchmarks.accuracy.altered_clothes import embeddings
from reid_zoo.data.benchmarks import LabelTable

DRAWS = 10_000


def sums_by_person(queries, items, protocol):
    """A row for each person: the sums of their queries' AP and rank-1, and the number of those."""
    people, gallery = np.array([s.person for s in protocol.query]), [s.person for s in protocol.gallery]
    scores = (
        reid_zoo.score(queries[people == person], items, query_ids=people[people == person], gallery_ids=gallery)
        for person in np.unique(people)
    )
    return np.array([np.array([100 * s.mAP, 100 * s.rank(1), 1]) * s.valid_queries for s in scores])


def with_intervals(sums):
    drawn = sums[np.random.default_rng(0).integers(len(sums), size=(DRAWS, len(sums)))].sum(axis=1)
    lows, highs = np.percentile(drawn[:, :2] / drawn[:, 2:], [2.5, 97.5], axis=0)
    cells = zip(("mAP", "rank-1"), sums[:, :2].sum(axis=0) / sums[:, 2].sum(), lows, highs, strict=True)
    return " | ".join(f"{name} {mean:.1f} ({low:.1f} to {high:.1f})" for name, mean, low, high in cells)


def main(*names):
    for table in ("changed", "control"):
        (protocol,) = LabelTable(Path(os.environ["REID_ZOO_DATA"], "kth", f"{table}.csv")).test_protocols()
        first = None
        for name in names or ("dinov2-mixed", "cvsl-mixed", "cvsl-market1501"):
            model = reid_zoo.load(name)
            queries, items = (embeddings(model, [s.path for s in side]) for side in (protocol.query, protocol.gallery))
            for part in queries:
                sums = sums_by_person(queries[part], items[part], protocol)
                first = sums if first is None else first
                gain = with_intervals(sums - first * [1, 1, 0])
                print(f"{table} | {name} | {part} | {with_intervals(sums)} | gain in {gain}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
