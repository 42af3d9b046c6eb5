"""CVSL's parts on `synthetic`, clothes-changing, over three seeds. Each cell is trained on its own.

The shipped pose network has only seen photographs, so it is first fine-tuned on the rendered training people.

python benchmarks/cvsl_ablation.py [FOLDER]    # keeps its runs there, and goes on where it stopped
"""

import json
import statistics
import sys
from itertools import product
from pathlib import Path

import reid_zoo
from reid_zoo.cli.main import main as reid_zoo_command
from reid_zoo.data.benchmarks import Synthetic

FUSIONS, SEEDS = ("appearance", "shape", "concatenation", "adaptive"), (0, 1, 2)
VIEWPOINT_WEIGHTS = (0, 0.5)
PEOPLE = {"people": 160, "outfits": 4, "cameras": 2, "frames": 2, "val_fraction": 0}


def fitted(folder, recipe, *options):
    if not any(folder.glob("*/*/model")):
        data = ["--data", "synthetic", *(f"--data.{key}={value}" for key, value in PEOPLE.items())]
        quiet = ["--trainer.enable_checkpointing=false", "--trainer.enable_model_summary=false"]
        reid_zoo_command(["fit", "--config", recipe, *data, *quiet, f"--trainer.default_root_dir={folder}", *options])
    return next(folder.glob("*/*/model"))


def scores(folder, *options):
    if not (file := folder / "scores.json").exists():
        model = reid_zoo.load(fitted(folder, "cvsl-synthetic", *options))
        file.write_text(json.dumps(reid_zoo.evaluate(model, Synthetic(**PEOPLE))))
    return json.loads(file.read_text())


def main(folder="runs/ablation"):
    pose = fitted(
        Path(folder, "pose"), "pose", "--model.start_from=pose", "--data.people_per_batch=16", "--trainer.max_epochs=4"
    )
    for fusion, weight in product(FUSIONS, VIEWPOINT_WEIGHTS):
        options = f"--model.pose={pose}", f"--model.fusion={fusion}", f"--model.viewpoint_weight={weight}"
        runs = [scores(Path(folder, f"{fusion}-{weight}-{s}"), *options, f"--seed_everything={s}") for s in SEEDS]
        columns = {measure: [100 * run[measure] for run in runs] for measure in ("mAP", "rank1")}
        cells = (f"{m} {statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}" for m, values in columns.items())
        print(f"{fusion} | viewpoint weight {weight} | {' | '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
