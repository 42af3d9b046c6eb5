"""ONNX and OpenVINO networks as torch modules. Their files are buffers, so they go into a checkpoint like weights."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from reid_zoo.extras import optional

OPSET = 18
MIN_COSINE = 0.9999
ONNX_TYPES = {"tensor(float16)": np.float16, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}


class Session(NamedTuple):
    run: Callable[[np.ndarray], np.ndarray]
    shape: Sequence[Any]  # of its input; only the integers are fixed
    dtype: Any


class Engine(nn.Module):
    """Takes (N, 3, H, W) and gives the network's first output, on the CPU."""

    name: ClassVar[str]

    def __init__(self, *files: bytes) -> None:
        super().__init__()
        for number, content in enumerate(files):
            self.register_buffer(f"file{number}", torch.from_numpy(np.frombuffer(content, np.uint8).copy()))
        self._sessions: dict[tuple[int, torch.Size], Session] = {}

    @classmethod
    def blank(cls, sizes: Sequence[int]) -> Self:
        """An empty engine, into which a checkpoint's files can be loaded."""
        return cls(*map(bytes, sizes))

    def arguments(self) -> dict[str, Any]:
        return {"engine": self.name, "sizes": [len(file) for file in self.buffers()]}

    def start(self, files: list[bytes], size: torch.Size) -> Session:
        raise NotImplementedError

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        key = os.getpid(), pixels.shape[2:]  # a session's threads do not survive a fork
        try:
            if key not in self._sessions:
                self._sessions[key] = self.start([file.cpu().numpy().tobytes() for file in self.buffers()], key[1])
            run, shape, dtype = self._sessions[key]
            given = pixels.permute(0, 2, 3, 1) if _channels_last(shape) else pixels
            given = given.round() if dtype == np.uint8 else given
            return torch.from_numpy(run(np.ascontiguousarray(given.float().cpu().numpy(), dtype))).to(pixels.device)
        except ModuleNotFoundError:
            raise
        except Exception as error:  # onnxruntime's errors have no closer base class
            raise ValueError(f"{self.name} cannot run the network on {tuple(pixels.shape)}: {error}") from error

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_sessions": {}}


class Onnx(Engine):
    name = "onnx"

    @classmethod
    def traced(cls, network: nn.Module, example: torch.Tensor) -> Self:
        """A torch module, checked against its output for `example`."""
        try:
            engine = cls(to_onnx(network, example, {0: "batch"}).model_proto.SerializeToString())
        except torch.onnx.OnnxExporterError as error:
            raise ValueError(f"{type(network).__name__} cannot be saved, as ONNX cannot express it: {error}") from error
        require_agreement(engine(example), first_output(network(example)))
        return engine

    def start(self, files: list[bytes], size: torch.Size) -> Session:
        runtime = optional("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch needs the cores in between
        session = runtime.InferenceSession(files[0], options, providers=["CPUExecutionProvider"])
        given = session.get_inputs()[0]

        def run(images: np.ndarray) -> np.ndarray:
            count = given.shape[0] if isinstance(given.shape[0], int) else len(images)
            padded = np.pad(images, [(0, -len(images) % count), *[(0, 0)] * 3]) if len(images) % count else images
            parts = [session.run(None, {given.name: part})[0] for part in np.split(padded, len(padded) // count)]
            return np.concatenate(parts)[: len(images)]

        return Session(run, given.shape, ONNX_TYPES.get(given.type, np.float32))


class OpenVINO(Engine):
    name = "openvino"

    def start(self, files: list[bytes], size: torch.Size) -> Session:
        openvino = _openvino()
        core = openvino.Core()
        model = core.read_model(*files)
        shape = [side.get_length() if side.is_static else None for side in model.input(0).partial_shape]
        wanted = [1, *size, 3] if _channels_last(shape) else [1, 3, *size]
        if any(side not in (None, other) for side, other in zip(shape[1:], wanted[1:], strict=True)):
            raise ValueError(f"it takes {tuple(shape)}")
        model.reshape(wanted)
        cores = torch.get_num_threads()
        # One crop at a time on each core is its fastest way, and float32 gives every processor the same embeddings.
        options = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores, "INFERENCE_PRECISION_HINT": "f32"}
        queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", options | {"ENABLE_CPU_PINNING": False}))
        queue.set_callback(lambda request, place: place.append(request.get_output_tensor(0).data.copy()))
        lock = threading.Lock()

        def run(images: np.ndarray) -> np.ndarray:
            outputs: list[list[np.ndarray]] = [[] for _ in images]
            with lock:
                for image, place in zip(images, outputs, strict=True):
                    queue.start_async(image[None], place)
                queue.wait_all()
            return np.concatenate([place[0] for place in outputs])

        return Session(run, shape, model.input(0).element_type.to_dtype())


ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (Onnx, OpenVINO)}


def engine_for(file: Path) -> Engine:
    if not file.is_file():
        raise FileNotFoundError(f"There is no file at {file}.")
    if file.suffix.lower() == ".xml":
        return OpenVINO(file.read_bytes(), file.with_suffix(".bin").read_bytes())
    if file.suffix.lower() != ".onnx":
        raise ValueError(
            f"{file} is neither an .onnx file nor an OpenVINO .xml. If it holds torch weights, load them into their "
            "network and wrap that: see docs/models.md."
        )
    onnx = optional("onnx", "onnx")
    try:
        return Onnx(onnx.load(file).SerializeToString())  # with any weights that it keeps in a file beside it
    except Exception as error:  # protobuf's and onnx's share no closer base class
        raise ValueError(f"{file} is not an ONNX file, or it is damaged: {error}") from error


def to_onnx(
    network: nn.Module, example: torch.Tensor, free: dict[int, str], outputs: Sequence[str] = ("embeddings",)
) -> Any:
    """torch's `ONNXProgram`, whose input "images" has the `free` axes."""
    optional("onnxscript", "onnx")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            network,
            (example,),
            input_names=["images"],
            output_names=list(outputs),
            dynamic_shapes=(free,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    return program


def first_output(output: torch.Tensor | Sequence[torch.Tensor]) -> torch.Tensor:
    return output if isinstance(output, torch.Tensor) else output[0]


def require_agreement(found: torch.Tensor, wanted: torch.Tensor, least: float = MIN_COSINE) -> float:
    """The lowest cosine between onnxruntime's rows and PyTorch's."""
    if not (lowest := float(torch.cosine_similarity(found.flatten(1), wanted.flatten(1)).min())) > least:
        raise ValueError(f"onnxruntime disagrees with PyTorch (cosine {lowest:.5f}), so nothing was written.")
    return lowest


def _channels_last(shape: Sequence[Any]) -> bool:
    return bool(shape[1] != 3 and shape[-1] == 3)


def _openvino() -> Any:
    """Importing it would report to its maker, unless the package that does so seems to be missing."""
    before = sys.modules.get(telemetry := "openvino_telemetry")
    sys.modules[telemetry] = None  # type: ignore[assignment]
    try:
        import openvino
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("This needs OpenVINO: `pip install --no-deps openvino`.") from error
    finally:
        del sys.modules[telemetry]
        if before is not None:
            sys.modules[telemetry] = before
    return openvino
