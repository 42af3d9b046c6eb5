"""Search by text among Market-1501's test people, with one query crop of each, by 21 of their attributes.

python -m benchmarks.accuracy.text_search [--training-people] [MODEL...]

The attributes are those of Lin et al. (2019), in $REID_ZOO_DATA/market1501/market_attribute.mat. With the flag it
ranks the training people instead, on whom settings may be chosen.
"""

import os
import sys
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.metrics import average_precision_score

import reid_zoo
from reid_zoo.data.benchmarks import Market1501
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

NO, YES = 1, 2
TOPS = ("black", "white", "red", "purple", "yellow", "gray", "blue", "green")
TROUSERS = ("black", "white", "pink", "gray", "blue", "green", "brown")
QUERIES = {
    "tops": {f"a person wearing a {colour} top": (f"up{colour}", YES) for colour in TOPS},
    "trousers": {f"a person wearing {colour} trousers": (f"down{colour}", YES) for colour in TROUSERS},
    "others": {
        "a woman": ("gender", YES),
        "a person with a backpack": ("backpack", YES),
        "a person wearing a hat": ("hat", YES),
        "a person carrying a handbag": ("handbag", YES),
        "a person wearing a dress or skirt": ("clothes", NO),
        "a person with long hair": ("hair", YES),
    },
}


def main(*arguments):
    side, split = "train" if "--training-people" in arguments else "test", Market1501().current
    file = Path(os.environ["REID_ZOO_DATA"], "market1501/market_attribute.mat")
    labels = loadmat(file, simplify_cells=True)["market_attribute"][side]
    first = {int(s.person): s.path for s in reversed(split.train if side == "train" else split.protocols[0].query)}
    for model in map(reid_zoo.load, [name for name in arguments if not name.startswith("--")] or [DEFAULT_MODEL]):
        crops, found = model.embed([first[int(person)] for person in labels["image_index"]]), {}
        for group, queries in QUERIES.items():
            scores = (model.embed_text([text.replace("gray", "grey") for text in queries]) @ crops.T).numpy()
            truths = [labels[attribute] == value for attribute, value in queries.values()]
            pairs = zip(truths, scores, strict=True)
            found[group] = [(average_precision_score(t, s), t[np.argsort(-s)[:10]].mean()) for t, s in pairs]
        for group, rows in {"all": [row for own in found.values() for row in own], **found}.items():
            mean_ap, precision = 100 * np.mean(rows, axis=0)
            print(f"{model.title} | {group} | mAP {mean_ap:.1f} | of the first ten {precision:.0f}%")


if __name__ == "__main__":
    main(*sys.argv[1:])
