"""A deep model as one ONNX file."""

import copy
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from reid_zoo.data.body import Body
from reid_zoo.data.rendering import passers_by
from reid_zoo.deploy.detector import export_detector
from reid_zoo.deploy.graphs import avoid_opencv_faults, fix_shapes, quantise
from reid_zoo.deploy.inputs import TARGETS, AnySize, FixedSize, Target
from reid_zoo.extras import optional
from reid_zoo.files import StrPath, atomic, refuse_existing
from reid_zoo.io.batches import Images, as_list, read_batch
from reid_zoo.models.detector.network import Detector
from reid_zoo.models.pose.network import Pose
from reid_zoo.networks.reid import NOBODY, ReIDModel
from reid_zoo.runtime.engines import MIN_COSINE, Engine, require_agreement, to_onnx
from reid_zoo.runtime.routes import unfuse_attention
from reid_zoo.zoo.catalogue import READY_MADE

CHECKED_BATCHES = {1: (128, 64), 2: (301, 117), 17: (90, 41)}  # and the size of their crops, where that is free
MIN_COSINES = {"float32": MIN_COSINE, "int8": 0.97}


def export(
    model: ReIDModel | Pose | Detector,
    file: StrPath,
    *,
    camera: str | None = None,
    precision: Literal["float32", "int8"] = "float32",
    target: Target | None = None,
    check_on: Images | None = None,
    overwrite: bool = False,
) -> float:
    """Write the file only if onnxruntime agrees with `embed` in float32, and return their lowest cosine.

    Args:
        camera: Of an adapted model; by default the whole site.
        precision: "int8" makes the file a quarter of the size, and a transformer faster on a CPU.
        target: The tracker whose float32 batches of one size it takes. By default it takes uint8 of any size.
        check_on: Crops of people, of which 20 are used; by default rendered ones.
    """
    if precision not in MIN_COSINES or target not in (None, *TARGETS):
        raise ValueError(f"precision must be float32 or int8, and target one of {', '.join(TARGETS)} or None.")
    if isinstance(model, Detector):
        if (camera, precision, target) != (None, "float32", None):
            raise ValueError("The detector is exported in float32, and for no camera or tracker.")
        return export_detector(model, file, check_on, overwrite)
    model = model if camera is None and target is None else model.embedder().for_camera(camera)
    _require_exportable(model)
    model = copy.deepcopy(model)
    model.precision = torch.float32
    unfuse_attention(model)
    if not overwrite:
        refuse_existing(Path(file).expanduser())
    runtime, batches = optional("onnxruntime", "onnx"), _checked_batches(check_on, model.input_size if target else None)
    network = AnySize(model) if target is None else FixedSize(model.embedder(), target)
    inputs = [network.prepared(crops) if isinstance(network, FixedSize) else crops.contiguous() for crops in batches]
    with model.inference():
        program = _traced(network.eval(), inputs[-1])
    avoid_opencv_faults(program.model)
    if target is not None:
        fix_shapes(program.model)
    if precision == "int8":
        quantise(program.model)
    about = {"name": model.record.name, "threshold": model.threshold, "camera": camera}
    if target is None and getattr(model, "marks_nobody", False):
        about["nobody_threshold"] = NOBODY
    program.model.metadata_props.update({key: str(value) for key, value in about.items() if value is not None})
    with atomic(file, overwrite=overwrite) as draft:
        program.save(draft, external_data=False)
        session = runtime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        found = torch.cat([torch.from_numpy(session.run(None, {"images": given.numpy()})[0]) for given in inputs])
        if isinstance(network, FixedSize):
            wanted = network.expected(torch.cat(batches), found)
        else:
            wanted = torch.cat([model.embed(crops) for crops in batches])
        return require_agreement(found, wanted, MIN_COSINES[precision])


def _require_exportable(model: ReIDModel | Pose) -> None:
    if any(getattr(part, "architecture", None) in READY_MADE for part in model.modules()):
        raise ValueError("Hand-crafted descriptors are not networks, so they cannot be exported.")
    if any(isinstance(part, Engine) for part in model.modules()):
        raise ValueError(f"{model.title} runs a file of ONNX or OpenVINO, which cannot be exported again.")
    if model.pixel_mean.device.type != "cpu":
        raise ValueError('Export a model that was loaded with device="cpu".')


def _checked_batches(images: Images | None, size: tuple[int, int] | None) -> list[torch.Tensor]:
    count = sum(CHECKED_BATCHES)
    if not (crops := as_list(passers_by(count) if images is None else images)):
        raise ValueError("check_on holds no crops.")
    spread = iter(np.arange(count) * len(crops) // count)
    return [read_batch([crops[next(spread)] for _ in range(n)], size or own) for n, own in CHECKED_BATCHES.items()]


def _traced(network: AnySize | FixedSize, example: torch.Tensor) -> Any:
    if isinstance(network, FixedSize):
        return to_onnx(network, example, {0: "batch"})
    outputs = ["embeddings", *(Body._fields if isinstance(network.model, Pose) else ())]
    return to_onnx(network, example, {0: "batch", 2: "height", 3: "width"}, outputs)
