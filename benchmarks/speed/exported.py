"""A model's int8 ONNX file in onnxruntime: its size, its speed from files beside `embed`, and its scores.

python -m benchmarks.speed.exported [MODEL...]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import reid_zoo
from benchmarks.speed.timing import best_of
from reid_zoo.data.benchmarks import Market1501, VIPeR
from reid_zoo.zoo.catalogue import DEFAULT_MODEL


def main(*names):
    paths = [sample.path for sample in Market1501().test_protocols()[0].gallery[-512:]]
    for name in names or [DEFAULT_MODEL]:
        model = reid_zoo.load(name, device="cpu")
        with tempfile.TemporaryDirectory() as folder:
            cosine = reid_zoo.export(model, file := Path(folder, "model.onnx"), precision="int8")
            print(f"{name} | {file.stat().st_size / 1e6:.1f} MB | lowest cosine {cosine:.4f}", flush=True)
            exported = reid_zoo.wrap(file, model.input_size, (0, 0, 0), (1 / 255,) * 3)
        works = partial(model.embed, paths), *(partial(exported.embed, paths, batch_size=n) for n in (8, 32))
        own, *others = best_of(2, *works)
        print(f"{name} | crops a second: embed {len(paths) / own:.0f}, the file {len(paths) / min(others):.0f}")
        for data in (VIPeR(), Market1501()):
            print(f"{name} | {data.name} | mAP {reid_zoo.evaluate(exported, data)['mAP']:.2%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
