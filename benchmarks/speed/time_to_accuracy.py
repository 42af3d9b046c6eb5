"""The wall time of `fit`, from its start, and the mAP that it buys on Market-1501. Meant for a GPU.

The default recipe runs from DINOv2's own weights at 252 x 126, for a short and a long schedule. These settings have
never been run to their end.

python -m benchmarks.speed.time_to_accuracy [EPOCHS...]
"""

import json
import sys
import tempfile

from benchmarks.speed.timing import process, row

FIT = """fit --config dinov2-market1501 --model.start_from null --model.input_size [252,126]
--model.optimization.frozen_layers 1 --model.optimization.lr 2e-4 --data.people_per_batch 32
--trainer.limit_val_batches 0"""


def main(*schedules):
    for epochs in schedules or (30, 120):
        with tempfile.TemporaryDirectory() as runs:
            options = "--trainer.max_epochs", epochs, "--trainer.default_root_dir", runs
            taken = process("-m", "reid_zoo", *FIT.split(), *options)[0]
            model = f"{runs}/dinov2-market1501/version_0/model"
            report = json.loads(process("-m", "reid_zoo", "evaluate", model, "--data", "market1501", "--json")[2])
        row(f"{epochs} epochs", f"{taken:.0f} s", f"{100 * report['mAP']:.1f} mAP")


if __name__ == "__main__":
    main(*sys.argv[1:])
