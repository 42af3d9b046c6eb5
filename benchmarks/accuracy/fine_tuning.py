"""`dinov2-folder` on real people: what it gains on their cameras, what it loses on others, and whom it names.

python -m benchmarks.accuracy.fine_tuning

It is trained on the training people of VIPeR's split 0, and then on a folder of only nine of WARD's, with nobody held
back. All scores are of split 0's test people. "Found" and "strangers" are of `identify` among ten names, for single
crops.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import reid_zoo
from benchmarks.accuracy.identification import sightings
from benchmarks.accuracy.identification_rates import rates
from reid_zoo.data.benchmarks import WARD, VIPeR
from reid_zoo.data.samples import partition, people_in, samples_in


def tuned(folder, *options):
    command = ["fit", "--config", "dinov2-folder", "--trainer.default_root_dir", folder, *options]
    subprocess.run([sys.executable, "-m", "reid_zoo", *map(str, command)], check=True)
    return reid_zoo.load(next(folder.glob("*/*/model")))


def report(title, model):
    for data in (VIPeR(), WARD()):
        data.splits = data.splits[:1]
        scores = reid_zoo.evaluate(model, data)
        found, named = rates(model, sightings(model, samples_in(data.test_protocols()), 1), 10, trials=100)
        ranking = f"rank-1 {scores['rank1']:.1%} | mAP {scores['mAP']:.1%}"
        print(f"{title} | {data.name} | {ranking} | found {found:.0%} | strangers {named:.1%}", flush=True)


def main():
    report("as shipped", reid_zoo.load())
    with tempfile.TemporaryDirectory() as scratch:
        report("tuned on VIPeR", tuned(Path(scratch, "viper"), "--data", "viper"))
        samples, nine = WARD().current.train, Path(scratch, "nine")
        for sample in partition(samples, people_in(samples)[:9])[0]:
            Path(nine, sample.person, sample.camera).mkdir(parents=True, exist_ok=True)
            shutil.copy(sample.path, Path(nine, sample.person, sample.camera))
        report("tuned on nine of WARD", tuned(Path(scratch, "ward"), "--data.root", nine, "--data.test_fraction", 0))


if __name__ == "__main__":
    main()
