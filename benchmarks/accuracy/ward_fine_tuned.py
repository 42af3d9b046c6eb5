"""GMM+XQDA as its thesis made it: on IDE, fine-tuned from ImageNet on each split's training people of WARD.

python -m benchmarks.accuracy.ward_fine_tuned [FOLDER]    # keeps its runs there, and goes on where it stopped
"""

import json
import statistics
import sys
from pathlib import Path

import reid_zoo
from benchmarks.accuracy.ward_metrics import euclidean, solved, with_splits
from reid_zoo.cli.main import main as reid_zoo_command
from reid_zoo.data.benchmarks import WARD
from reid_zoo.data.samples import paths_in
from reid_zoo.metric_learning.codebook import Mixture
from reid_zoo.models.metric.module import MetricModule
from reid_zoo.zoo.evaluation import Evaluation

FIT = """fit --config ide-market1501 --model.last_stride 2 --model.whitening 0 --data ward --data.val_fraction 0
--trainer.max_epochs 2 --trainer.enable_checkpointing false --trainer.enable_progress_bar false"""


def scores(folder, number, split):
    if not any(folder.glob("*/*/model")):
        reid_zoo_command([*FIT.split(), f"--data.split={number}", f"--trainer.default_root_dir={folder}"])
    model, data = reid_zoo.load(saved := next(folder.glob("*/*/model"))), with_splits(split)
    paths = [*(sample.path for sample in split.train), *paths_in(split.protocols)]
    frames, method = dict(zip(paths, model.embed(paths), strict=True)), MetricModule(str(saved), track_means=True)
    reports = {"Euclidean": euclidean(model, data, frames)}
    for name, mixture in (("XQDA", None), ("GMM+XQDA", Mixture(600, 256))):
        reports[name] = solved(Evaluation(data), method, frames, {"mixture": mixture}).report()
    return {f"{name} | {m}": 100 * report[m] for name, report in reports.items() for m in ("mAP", "rank1")}


def main(folder="runs/ward-fine-tuned"):
    runs = []
    for number, split in enumerate(WARD().splits):
        if not (file := Path(folder, str(number), "scores.json")).exists():
            file.write_text(json.dumps(scores(file.parent, number, split)))
        runs.append(json.loads(file.read_text()))
    for measure in runs[0]:
        values = [run[measure] for run in runs]
        print(f"{measure} | {statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
