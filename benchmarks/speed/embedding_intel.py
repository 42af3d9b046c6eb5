"""Files and boxes to embeddings on a CPU, beside Intel's 0277 in its INT8 form.

python -m benchmarks.speed.embedding_intel [MODEL...]

The peer runs in OpenVINO itself, with OpenCV to decode and resize, in the faster of its latency and throughput modes.
Its files must be in $REID_ZOO_DATA/intel/reid/INT8. Each time is the best of several runs.
"""

import sys
import time
from functools import partial

import cv2

import reid_zoo
from benchmarks.intel import EMBEDDER, MODES, Embedder0277
from benchmarks.speed.timing import best_of, row
from reid_zoo.data.benchmarks import Market1501

BOXES = [(200 * n, 50 * n, 200 * n + 90, 50 * n + 220) for n in range(8)]


def rested(repeats, work):
    time.sleep(0.3)  # the last library's threads still spin
    return best_of(repeats, work)[0]


def main(*names):
    if not EMBEDDER.exists():
        return print(f"Intel's model is left out, because there is no {EMBEDDER}.")
    cv2.setNumThreads(1)
    models = [reid_zoo.load(name, device="cpu") for name in names or ("dinov2-mixed", "mini-mixed")]
    peers = list(map(Embedder0277, MODES))
    paths = [sample.path for sample in Market1501().test_protocols()[0].gallery[-1000:]]
    frame = cv2.resize(cv2.imread(paths[0]), (1920, 1080))
    cut = [frame[top:bottom, left:right] for left, top, right, bottom in BOXES]
    row("Milliseconds, and times as fast", "Intel's 0277", *(model.title for model in models))
    for label, crops, repeats in (("One file", paths[:1], 50), ("8 boxes", cut, 20), ("1,000 files", paths, 2)):
        theirs = min(rested(repeats, partial(embed, crops)) for embed in peers)
        works = (partial(m.embed_boxes, frame, BOXES) if crops is cut else partial(m.embed, crops) for m in models)
        ours = [rested(repeats, work) for work in works]
        row(label, f"{1000 * theirs:,.1f}", *(f"{1000 * own:,.1f} ({theirs / own:.2f})" for own in ours))


if __name__ == "__main__":
    main(*sys.argv[1:])
