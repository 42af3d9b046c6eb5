"""A proxy for changed clothes: Market-1501 with the queries' clothes altered, and its gallery as it is.

Neither alteration is used in training, and neither needs the pose network: both apply to a fixed oval over trunk and
legs. "negative" inverts the colours, and "rotated" swaps R, G and B round, which leaves black, grey and white alone.

python -m benchmarks.accuracy.altered_clothes [MODEL...]
"""

import sys

import numpy as np

import reid_zoo
from reid_zoo.data.benchmarks import Market1501
from reid_zoo.io.images import read_image

ALTERATIONS = {"plain": lambda x: x, "negative": lambda x: 255 - x, "rotated": lambda x: np.roll(x, 1, axis=2)}
CENTRE, RADII = (0.54, 0.5), (0.37, 0.36)  # as shares of height and width


def altered(path, change):
    crop = np.asarray(read_image(path))
    y, x = ((np.arange(side) + 0.5) / side for side in crop.shape[:2])
    inside = ((y[:, None] - CENTRE[0]) / RADII[0]) ** 4 + ((x - CENTRE[1]) / RADII[1]) ** 4 < 1
    return np.where(inside[..., None], change(crop), crop)


def embeddings(model, crops):
    if model.architecture != "cvsl":
        return {"whole": model.embed(crops, progress=True)}
    parts = model.inspect(crops, progress=True)
    print(f"  mean weight of the shape branch: {parts.shape_weight.mean():.3f}")
    return {"whole": parts.fused, "appearance": parts.appearance, "shape": parts.shape}


def main(*names):
    (protocol,) = Market1501().test_protocols()
    labels = {
        f"{side}_{kind}": [getattr(sample, field) for sample in samples]
        for side, samples in (("query", protocol.query), ("gallery", protocol.gallery))
        for kind, field in (("ids", "person"), ("cameras", "camera"))
    }
    for name in names or ("dinov2-mixed", "cvsl-mixed"):
        model = reid_zoo.load(name)
        gallery = embeddings(model, [sample.path for sample in protocol.gallery])
        for alteration, change in ALTERATIONS.items():
            for part, queries in embeddings(model, [altered(s.path, change) for s in protocol.query]).items():
                scores = reid_zoo.score(queries, gallery[part], **labels)
                print(
                    f"{name} | {part} | {alteration} | mAP {scores.mAP:.1%} | rank-1 {scores.rank(1):.1%}", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
