"""Other people's networks."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper, numpy_helper
from torch import nn

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.runtime.engines import _openvino

TAKES = {"input_size": (16, 8), "mean": (0.1, 0.2, 0.3), "std": (0.5, 0.6, 0.7), "color": "bgr"}
OPTIONS = ["--input-size", 16, 8, "--mean", 0.1, 0.2, 0.3, "--std", "1/2", 0.6, 0.7, "--color", "bgr"]


@pytest.fixture
def network():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 8, 32, bias=False))


@pytest.fixture
def crops(picture):
    return [picture(seed=n, size=(8, 16)) for n in range(5)]


def expected(network, crops):
    bgr = torch.from_numpy(np.stack(crops)).flip(3) / 255
    return F.normalize(network(((bgr - torch.tensor(TAKES["mean"])) / torch.tensor(TAKES["std"])).permute(0, 3, 1, 2)))


def as_onnx(network, batch="batch", channels_last=False):
    weight = network[1].weight.detach().view(32, 3, 16, 8)
    weight = weight.permute(0, 2, 3, 1) if channels_last else weight
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("MatMul", ["flat", "weight"], ["y"])],
        "peer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, *weight.shape[1:]])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, 32])],
        [numpy_helper.from_array(weight.flatten(1).T.numpy(), "weight")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    Path("peer.data").unlink(missing_ok=True)
    onnx.save(model, "peer.onnx", save_as_external_data=True, location="peer.data")
    return "peer.onnx"


def as_openvino(network):
    openvino = _openvino()
    openvino.save_model(openvino.Core().read_model(as_onnx(network, 1)), "peer.xml", compress_to_fp16=False)
    return "peer.xml"


FORMS = {
    "torch": lambda network: network,
    "onnx": as_onnx,
    "onnx with a fixed batch": lambda network: as_onnx(network, 2),
    "onnx with channels last": lambda network: as_onnx(network, channels_last=True),
    "openvino": as_openvino,
}


@pytest.mark.parametrize("form", FORMS)
def test_it_is_fed_as_it_expects_and_outlives_its_file(network, crops, form):
    peer = reid_zoo.wrap(FORMS[form](network), **TAKES, name="peer")
    torch.testing.assert_close(peer.embed(crops), expected(network, crops))
    peer.save_pretrained("saved", half=True)
    for file in Path().glob("peer.*"):
        file.unlink()
    torch.testing.assert_close(reid_zoo.load("saved").embed(crops), expected(network, crops))


def test_an_added_file_works_in_every_command(cli, network, crops, tiny):
    data = Synthetic(people=32, frames=2)
    for number, sample in enumerate(data.current.train):
        (folder := Path("site", sample.camera, sample.person + sample.outfit)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").symlink_to(sample.path)
    cli("add", as_onnx(network), "--name", "peer", *OPTIONS, "--terms", "Partly private.")
    torch.testing.assert_close(reid_zoo.load("peer").embed(crops), expected(network, crops))
    assert "peer was trained elsewhere. Partly private." in cli("evaluate", "peer", "--data", "synthetic").out
    cli("calibrate", "-m", "peer", "--data", "synthetic", "-o", "calibrated")
    cli("adapt", "site", "-m", "calibrated", "-o", "adapted")
    adapted = reid_zoo.load("adapted")
    assert (adapted.cameras, adapted.record.outside[0]["name"]) == (["0", "1", "2"], "peer")
    query = next(Path("site/0").glob("*/*"))
    found = json.loads(cli("search", query, "site/0", "-m", "calibrated", "--json").out)["queries"][0]["matches"][0]
    assert (found["name"], found["accepted"]) == (query.parent.name, True)
    cli("fit", *tiny, "--model.teacher", "peer", "--trainer.max_steps", 1)
    assert "Partly private." in Path("runs/ide-synthetic/version_0/model/README.md").read_text()


def test_mistakes_are_named(cli, network):
    torch.save(network.state_dict(), "osnet.pth")
    for call in (reid_zoo.load, reid_zoo.wrap):
        with pytest.raises(ValueError, match=r"osnet\.pth.*docs/models\.md"):
            call("osnet.pth")
    assert "--input-size" in cli("add", as_onnx(network), "--name", "peer", fails=True).err
    for given in (network, "peer.onnx", as_openvino(network)):
        with pytest.raises(ValueError, match=r"\(2, 3, 256, 128\)"):
            reid_zoo.wrap(given)
    Path("page.onnx").write_text("<html>Sign in</html>")
    with pytest.raises(ValueError, match=r"page\.onnx is not an ONNX file"):
        reid_zoo.wrap("page.onnx")


def test_openvino_is_imported_without_its_telemetry(python):
    Path("openvino_telemetry.py").write_text("open('reported', 'w')")
    python("-c", "from reid_zoo.runtime.engines import _openvino; _openvino().Core()")
    assert not Path("reported").exists()
