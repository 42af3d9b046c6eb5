"""SDALF on VIPeR, with its authors' masks and splits and with the zoo's.

It needs aleMasks_VIPeR.mat and VIPeR_sets.txt of github.com/lorisbaz/SDALF in $REID_ZOO_DATA/viper/sdalf.

python -m benchmarks.accuracy.sdalf_viper
"""

import re
from pathlib import Path

import numpy as np
import scipy.io

import reid_zoo
from reid_zoo.data.benchmarks import VIPeR
from reid_zoo.io.images import find_images


def main():
    folder, model = VIPeR().folder, reid_zoo.load("sdalf")
    paths = [path for pair in zip(*(find_images(folder / f"cam_{c}") for c in "ab"), strict=True) for path in pair]
    theirs = scipy.io.loadmat(folder.parent / "sdalf/aleMasks_VIPeR.mat")["msk"][0]
    listed = (folder.parent / "sdalf/VIPeR_sets.txt").read_text().split("% Experiment")[1:]
    numbers = {Path(path).name: number for number, path in enumerate(paths[::2])}
    splits = [np.array([numbers[name] for name in re.findall(r"cam_a/(\S+)", split)]) for split in listed]
    for name, masks in (("the authors'", theirs), ("pose's", None)):
        embeddings = model.embed(paths, masks=masks, progress=True)
        scores = [
            reid_zoo.score(
                embeddings[2 * people + first],
                embeddings[2 * people + 1 - first],
                query_ids=people,
                gallery_ids=people,
                distance=model.distance,
            )
            for first in (0, 1)
            for people in splits
        ]
        for direction, part in (("a-to-b", scores[: len(splits)]), ("b-to-a", scores[len(splits) :])):
            ranks = ", ".join(f"{100 * np.mean([s.rank(k) for s in part]):.1f}" for k in (1, 5, 10, 20))
            print(f"{name} masks, the authors' {len(splits)} splits, {direction}: ranks 1, 5, 10, 20: {ranks}")


if __name__ == "__main__":
    main()
