"""Embedding, training and storing in 8 bits."""

import copy
import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.models.ide.network import IDE
from reid_zoo.networks.config import identity_of
from reid_zoo.runtime.int8 import kernels, training
from reid_zoo.runtime.int8.rounding import quantised_weight

pytestmark = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 needs x86")


@pytest.fixture
def crops():
    return [sample.path for sample in Synthetic(people=16, frames=2).current.train[::9][:7]]


@pytest.fixture
def shallow():
    model = IDE("vit_small_patch14_dinov2.lvd142m", (56, 28), "token-avg", depth=1).eval()
    nn.init.ones_(model.backbone.network.blocks[0].ls2.gamma)
    model.set_precision("auto")
    return model


def exact(model, crops):
    model = copy.deepcopy(model)
    model.set_precision("float32")
    return model.embed(crops)


@pytest.mark.parametrize("name", ["dinov2-mixed", "ide-market1501", "cvsl-market1501"])
def test_int8_is_the_default_stays_close_and_ignores_the_batch(name, crops):
    model = reid_zoo.load(name, device="cpu")
    embeddings, reference = model.embed(crops), exact(model, crops)
    assert model.precision == torch.int8
    assert not torch.equal(embeddings, reference)
    assert F.cosine_similarity(embeddings, reference).min() > 0.98
    torch.testing.assert_close(torch.cat([model.embed(crop) for crop in crops]), embeddings, atol=1e-5, rtol=0)


def test_a_processor_without_vnni_does_not_overflow(python, crops):
    program = """if True:
        import sys, torch, reid_zoo
        from reid_zoo.runtime.int8.packing import activation_levels
        model = reid_zoo.load("ide-market1501", device="cpu")
        rounded = model.embed(sys.argv[1:])
        model.set_precision("float32")
        print(activation_levels(), torch.cosine_similarity(rounded, model.embed(sys.argv[1:])).min().item())
    """
    levels, cosine = map(float, python("-c", program, *crops, ONEDNN_MAX_CPU_ISA="AVX2").split())
    assert (levels, cosine > 0.98) == (127, True)


def test_other_networks_stay_in_float32(model):
    model.set_precision("auto")
    assert model.precision == torch.float32
    with pytest.raises(ValueError, match="int8 needs"):
        model.set_precision("int8")


@pytest.mark.parametrize("change", [lambda w: w.data.neg_(), lambda w: w.detach()[1:, 1].fill_(0.4)])
def test_changed_weights_take_effect(shallow, crops, change):
    before = shallow.embed(crops)
    change(shallow.backbone.network.blocks[0].mlp.fc1.weight)
    assert F.cosine_similarity(before, exact(shallow, crops)).min() < 0.99
    assert F.cosine_similarity(shallow.embed(crops), exact(shallow, crops)).min() > 0.995


def test_threads_share_a_model_and_keep_their_cores(shallow, crops, request):
    request.addfinalizer(lambda before=torch.get_num_threads(): torch.set_num_threads(before))  # noqa: B008
    torch.set_num_threads(3)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(shallow.embed, [crops * 3] * 8)
    assert all(torch.equal(first, other) for other in others)
    later = []
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert (torch.get_num_threads(), later) == (3, [3])


def test_bad_input_is_named(shallow, crops, tmp_path):
    (tmp_path / "broken.jpg").write_text("no picture")
    with pytest.raises(ValueError, match=r"broken\.jpg"):
        shallow.embed([*crops, tmp_path / "broken.jpg", *crops])
    with pytest.raises(ValueError, match="batch size"):
        shallow.embed(crops, batch_size=0)
    assert shallow.embed([]).shape == (0, 768)


@pytest.mark.parametrize("seed", range(3))
def test_kernels_are_within_half_a_step(seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(rng.normal(0, 3, (40, 1)), 10 ** rng.uniform(-2, 1, (40, 1)), (40, 77))).astype(np.float32)
    values[0] = 2
    out, ranges, levels = np.empty(values.shape, np.uint8), np.empty((40, 2), np.float32), np.float32(255)
    kernels.quantise(values, levels, out, ranges)
    assert (abs(out * ranges[:, 1:] + ranges[:, :1] - values) <= 0.51 * np.ptp(values, axis=1)[:, None] / 255).all()

    ranges[:], zeros = (0, 1), np.zeros(77, np.float32)
    kernels.gelu_and_quantise(values, ranges, zeros, zeros, levels, out)
    wanted = F.gelu(torch.from_numpy(values)).numpy()
    assert (abs(out * ranges[:, 1:] + ranges[:, :1] - wanted) <= 0.51 * ranges[:, 1:] + 1e-3).all()


def test_training_products_give_the_float_gradients():
    layer, tokens, upstream = nn.Linear(48, 32), torch.randn(4, 10, 48, requires_grad=True), torch.randn(4, 10, 32)

    def results():
        output = layer(tokens)
        return output, *torch.autograd.grad(output, [tokens, layer.weight, layer.bias], upstream)

    wanted = results()
    training.begin(layer)
    if not training.is_fast(torch.device("cpu")):
        pytest.skip("needs VNNI")
    errors = [(found - true).norm() / true.norm() for found, true in zip(results(), wanted, strict=True)]
    assert 0 < max(errors) < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_rounding_twice_changes_nothing(seed):
    torch.manual_seed(seed)
    weight = torch.randn(2000, 30) * torch.logspace(-12, 6, 2000)[:, None]
    weight[0] = 0
    rounded = torch.mul(*quantised_weight(weight))
    assert torch.equal(torch.mul(*quantised_weight(rounded)), rounded)
    assert ((rounded - weight).abs() <= weight.abs().amax(dim=1, keepdim=True) / 250).all()


def test_rounded_weights_take_a_byte_each_and_come_back_whole(shallow, tmp_path):
    def size(name):
        return (shallow.save_pretrained(tmp_path / name) / "model.safetensors").stat().st_size

    before = size("floats")
    training.finish(shallow.backbone)
    assert before - size("rounded") == pytest.approx(3 * 12 * 384**2, rel=0.01)
    assert identity_of(reid_zoo.load(tmp_path / "rounded")) == identity_of(shallow)
