"""The shipped thresholds on VIPeR, which they were not calibrated on.

python benchmarks/thresholds.py [MODEL...]
"""

import sys

import torch

import reid_zoo
from reid_zoo.data.benchmarks import VIPeR
from reid_zoo.evaluation.calibration import stranger_distances


def main(*names):
    for name in names or ("dinov2-market1501", "ide-market1501", "cvsl-market1501"):
        model = reid_zoo.load(name)
        a, b = (model.embed(VIPeR().folder / f"cam_{camera}", progress=True) for camera in "ab")
        people, both = torch.arange(len(a)), torch.cat([a, b])
        passed = (model.distance(both, both) < model.threshold).float()
        strangers, matches = stranger_distances(passed, people.repeat(2)).mean(), passed.diagonal(len(a)).mean()

        gallery, enrolled = reid_zoo.Gallery(model), people % 2 == 0
        gallery.add([str(person) for person in people[enrolled].tolist()], a[enrolled])
        answers = gallery.identify(both[~enrolled.repeat(2)])
        named = sum(answer != "unknown" for answer in answers) / len(answers)
        found = sum(map(str.__eq__, gallery.identify(b[enrolled]), gallery.names)) / len(gallery)
        print(
            f"{name} | threshold {model.threshold:.3f} | pairs: {strangers:.2%} of strangers, {matches:.0%} of matches"
            f" | among {len(gallery)}: {named:.1%} of strangers named, {found:.0%} of the enrolled found"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
