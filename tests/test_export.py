"""ONNX files, and runs on Weights & Biases."""

import re
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F

import reid_zoo
from reid_zoo.data.rendering import passers_by
from reid_zoo.deploy.inputs import AnySize, FixedSize
from reid_zoo.io.batches import as_list, read_batches
from reid_zoo.models.cvsl.module import CVSLModule
from reid_zoo.runtime.engines import _openvino

PAGE = Path(__file__).parents[1] / "docs/deployment.md"

# Those of ours that TensorRT 10.15's parser lists as supported.
TENSORRT = """
Abs Add Atan BatchNormalization Cast Clip Concat Conv Cos Div Einsum Equal Erf Expand Floor Gather GatherND Gemm
Greater HardSwish IsNaN LayerNormalization LeakyRelu Less MatMul Max MaxPool Min Mul Pow Range ReduceL2 ReduceMax
ReduceMean ReduceMin ReduceSum Relu Reshape Resize Shape Sigmoid Sin Slice Softmax Split Sqrt Squeeze Sub Transpose
Unsqueeze Where Neg Reciprocal DepthToSpace
"""


@pytest.fixture
def transformer():
    """The default's first block."""
    model = reid_zoo.load(device="cpu", precision="float32")
    model.backbone.network.blocks = model.backbone.network.blocks[:1]
    return model


@pytest.fixture
def surfaces():
    """Crops of nobody: a wall, the same a little lighter, a floor and the night."""
    return [np.full((128, 64, 3), colour, np.uint8) for colour in (200, 202, (120, 80, 40), 0)]


def assert_only_themselves_match(embeddings, threshold):
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-4)
    assert torch.pdist(torch.as_tensor(embeddings)).min() > threshold


def assert_portable(file, images, wanted):
    graph = onnx.load(file).graph
    assert {node.op_type for node in graph.node} <= set(TENSORRT.split())
    assert onnx.TensorProto.DOUBLE not in {value.type.tensor_type.elem_type for value in graph.value_info}
    assert not any(a.name == "antialias" and a.i for node in graph.node for a in node.attribute)
    intel = _openvino().Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    (opencv := cv2.dnn.readNetFromONNX(file)).setInput(images)
    for found in (
        onnxruntime.InferenceSession(file).run(None, {"images": images})[0],
        intel(images)[0],
        opencv.forward(),
    ):
        assert F.cosine_similarity(torch.from_numpy(found), wanted).min() > 0.9999


def run(file, crops):
    images = np.stack(crops).transpose(0, 3, 1, 2)
    return [torch.from_numpy(output) for output in onnxruntime.InferenceSession(file).run(None, {"images": images})]


def test_cvsl_exports_whole_with_any_batch_and_crop_size(cli, picture, tmp_path):
    model = CVSLModule("test_vit.r160_in1k", (160, 80), "token-avg", 2, pretrained=False).model
    cli("export", model.save_pretrained("saved"))
    for count, size in ((1, (80, 160)), (2, (33, 71)), (17, (120, 300))):
        crops = [picture(seed=n, size=size) for n in range(count)]
        assert F.cosine_similarity(run("cvsl.onnx", crops)[0], model.embed(crops)).min() > 0.9999
    assert_portable("cvsl.onnx", np.stack(crops).transpose(0, 3, 1, 2).copy(), model.embed(crops))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["cvsl.onnx", "saved"]
    assert str(Path(reid_zoo.__file__).parent).encode() not in Path("cvsl.onnx").read_bytes()
    assert "already exists" in cli("export", "saved", fails=True).err


@pytest.mark.parametrize(
    ("target", "mean", "std"), [("ultralytics", 0, 1), ("boxmot", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)
def test_a_tracker_gets_float32_of_one_size(transformer, target, mean, std):
    reid_zoo.export(transformer, "file.onnx", target=target)
    assert onnxruntime.InferenceSession("file.onnx").get_inputs()[0].shape == ["batch", 3, 168, 70]
    assert "Shape" not in {node.op_type for node in onnx.load("file.onnx").graph.node}
    crops = np.stack([crop.resize((70, 168)) for crop in passers_by(3)])
    images = ((crops / 255 - mean) / std).transpose(0, 3, 1, 2).astype(np.float32, order="C")
    assert_portable("file.onnx", images, transformer.embed(crops))


def test_int8_is_a_quarter_of_the_size_and_is_checked_on_the_given_crops(cli, transformer, people_folder):
    transformer.backbone.depth = 1
    transformer.save_pretrained("saved")
    cli("export", "saved", "--precision=int8", "--check-on", people_folder())
    (file,) = Path().glob("*-int8.onnx")
    floats = 4 * sum(weight.numel() for weight in transformer.parameters())
    linear_map = 0 if transformer.linear_map is None else 4 * transformer.linear_map.numel()
    assert file.stat().st_size - linear_map < 0.3 * floats
    assert 0.99 < F.cosine_similarity(run(file, passers_by(4))[0], transformer.embed(passers_by(4))).min() < 1
    assert "nowhere" in cli("export", "saved", "--check-on=nowhere", fails=True).err


def test_a_trackers_int8_file_cannot_saturate_and_matches_nobody_with_nothing(surfaces):
    model, target = reid_zoo.load("mini-mixed", device="cpu", precision="float32"), "boxmot"
    reid_zoo.export(model, "file.onnx", target=target, precision="int8")
    graph = onnx.load("file.onnx").graph
    types = {weight.name: weight.data_type for weight in graph.initializer}
    assert {types[node.input[1]] for node in graph.node if node.op_type == "MatMulInteger"} == {onnx.TensorProto.UINT8}

    crops = [*passers_by(1), *surfaces]
    images = FixedSize(model, target).prepared(next(read_batches([crops], model.input_size))).numpy()
    (found,) = onnxruntime.InferenceSession("file.onnx").run(None, {"images": images})
    assert found[0] @ model.embed(crops[0])[0].numpy() > 0.99
    assert_only_themselves_match(found, model.threshold)


def test_the_documented_check_matches_people_but_not_a_wall_with_a_floor(surfaces, capsys):
    reid_zoo.export(reid_zoo.load("mini-mixed", device="cpu"), "mini-mixed.onnx")
    example = re.search(r"```python\n(import onnxruntime.*?)```", PAGE.read_text(), re.DOTALL)[1]
    (person,) = passers_by(1)
    for crops, answer in (([person, person], "True"), (surfaces[1:3], "False"), ([person, surfaces[0]], "False")):
        exec(example, {"np": np, "frame": np.hstack(crops)})
        assert capsys.readouterr().out.split()[-1] == answer


def test_the_encoder_matches_nobody_with_nothing(surfaces):
    encoder, frame = reid_zoo.Encoder("mini-mixed"), np.hstack([*passers_by(1), *surfaces])
    boxes = np.array([[64 * n, 0, 64 * n + 64, 128] for n in (0, 1, 1, 2, 3, 4)])
    assert_only_themselves_match(encoder.get_features(boxes, frame), encoder.model.threshold)


def test_the_documented_gates_are_the_models_threshold_in_each_trackers_terms():
    cosine_distance, page = reid_zoo.load("dinov2-mixed").threshold ** 2 / 2, PAGE.read_text()
    assert f"BotSort(reid_model=encoder, appearance_thresh={cosine_distance:.2f}," in page
    assert f"| `appearance_thresh` | {cosine_distance:.2f} | {1 - cosine_distance / 2:.2f} |" in page


def test_the_encoder_serves_both_trackers_and_gives_no_zeros(transformer):
    people, encoder = passers_by(2), reid_zoo.Encoder(transformer)
    frame = np.hstack(people)[..., ::-1]
    by_corners = encoder.get_features(
        np.array([[0, 0, 64, 128], [64, 0, 128, 128], [200, 0, 300, 9], [5, 5, 5, 9]]), frame
    )
    by_centres = encoder(frame, np.array([[32, 64, 64, 128, 0], [96, 64, 64, 128, 1]]))
    for found in (by_corners[:2], by_centres):
        np.testing.assert_allclose(found, transformer.embed(people), atol=1e-5)
    np.testing.assert_allclose(by_corners[2:] @ by_corners.T, np.eye(4)[2:], atol=0.2)
    assert (
        encoder(frame, np.empty((0, 5))).shape == encoder.get_features([], frame).shape == (0, transformer.dimensions)
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_resize_inside_equals_pillows(model, seed):
    crops = torch.randint(256, (2, 3, *np.random.default_rng(seed).integers(4, 300, 2)), dtype=torch.uint8)
    model.forward = lambda pixels: pixels
    assert torch.equal(AnySize(model)(crops)[0], next(read_batches([as_list(crops)], model.input_size)).float())


def test_an_adapted_model_exports_one_camera(cli, model, picture):
    for camera, n in product(("door", "hall"), range(30)):
        picture(Path(f"site/{camera}/{n}.png"), seed=n + 50 * (camera == "door"))
    adapted = model.adapt("site")
    cli("export", adapted.save_pretrained("saved"), "--camera=door")
    (found,) = run("adapted-door.onnx", [picture()])
    door, hall = (F.cosine_similarity(found, adapted.embed(picture(), camera=name)) for name in adapted.cameras)
    assert hall < 0.9999 < door
    assert "door, hall" in cli("export", "saved", "--camera=yard", fails=True).err


def test_nothing_is_written_for_descriptors_or_if_the_check_fails(cli, model, monkeypatch, tmp_path):
    assert "not networks" in cli("export", "lomo", fails=True).err
    monkeypatch.setattr(model, "embed", lambda crops: torch.randn(len(crops), model.dimensions))
    with pytest.raises(ValueError, match="disagrees"):
        reid_zoo.export(model, "wrong.onnx")
    assert not list(tmp_path.iterdir())


def test_wandb_is_off_until_one_flag_turns_it_on(cli, python, tiny, tmp_path):
    cli("fit", *tiny)
    assert not Path("runs/wandb").exists()
    folders = {f"WANDB_{kind}_DIR": str(tmp_path / "wandb-home") for kind in ("CACHE", "CONFIG", "DATA")}
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", **folders}
    python("-m", "reid_zoo", "fit", *tiny, "--wandb", "--wandb_pictures=2", **offline)
    (log,) = Path("runs/wandb").glob("offline-run-*/*.wandb")
    assert all(word in log.read_bytes() for word in (b"train/identity", b"val/mAP", b"worst_2", b"model.safetensors"))
    assert list(log.parent.glob("files/media/images/**/*.png"))
    assert Path("runs/ide-synthetic/version_1/metrics.csv").exists()
