"""The detector as one ONNX file."""

import copy
from pathlib import Path

import numpy as np
import torch

from reid_zoo.data.scene import Walk, scene
from reid_zoo.extras import optional
from reid_zoo.files import StrPath, atomic, refuse_existing
from reid_zoo.io.batches import Images, as_list, read_batch
from reid_zoo.models.detector.network import MIN_SCORE, OVERLAP, Detector
from reid_zoo.runtime.engines import require_agreement, to_onnx

CHECKED_BATCHES = {1: (192, 384), 2: (288, 224)}  # and their sizes


def export_detector(model: Detector, file: StrPath, check_on: Images | None, overwrite: bool) -> float:
    """RGB uint8 (N, 3, H, W) in; every anchor's box and score out. Returns the lowest cosine with PyTorch's."""
    if not overwrite:
        refuse_existing(Path(file).expanduser())
    runtime, model = optional("onnxruntime", "onnx"), copy.deepcopy(model).cpu().eval()
    pictures = [frame for frame, _ in scene([Walk(0, 0, 3)], [1, 2])] if check_on is None else as_list(check_on)
    batches = [read_batch((pictures * count)[:count], size).contiguous() for count, size in CHECKED_BATCHES.items()]
    with torch.no_grad():
        program = to_onnx(model, batches[-1], {0: "batch", 2: "height", 3: "width"}, ("boxes", "scores"))
        wanted = [output for batch in batches for output in model(batch)]
    program.model.metadata_props.update(name=model.title, min_score=str(MIN_SCORE), overlap=str(OVERLAP))
    with atomic(file, overwrite=overwrite) as draft:
        program.save(draft, external_data=False)
        session = runtime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        found: list[np.ndarray] = [
            output for batch in batches for output in session.run(None, {"images": batch.numpy()})
        ]
        return min(
            require_agreement(torch.from_numpy(a).flatten(1), b.flatten(1)) for a, b in zip(found, wanted, strict=True)
        )
