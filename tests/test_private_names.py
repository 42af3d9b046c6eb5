"""A torch or timm that has dropped or changed a private name costs speed at most."""

import platform

import pytest
import torch
from timm.models import VisionTransformer

import reid_zoo
from reid_zoo.runtime import hardware
from reid_zoo.runtime.int8 import inference, training

CPU = torch.device("cpu")

pytestmark = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="int8 needs x86")


def other_arguments(*_):
    raise RuntimeError("expected at most 3 arguments")


def other_results(*_):
    return torch.zeros(64, 64)


def test_timm_needs_no_pos_embed_method(picture, monkeypatch):
    model = reid_zoo.load("mini-mixed", device="cpu")
    before = model.embed(picture())
    monkeypatch.delattr(VisionTransformer, "_pos_embed", raising=False)
    assert model.precision == torch.int8
    assert torch.equal(model.embed(picture()), before)


def test_the_processor_is_asked_by_public_calls(monkeypatch):
    def answers():
        return hardware.fast_half(CPU), hardware.training_precision("cpu"), training.is_fast(CPU)

    before = answers()
    for name in [name for name in vars(torch.cpu) if name.startswith("_is_")]:
        monkeypatch.delattr(torch.cpu, name)
    assert answers() == before


@pytest.mark.parametrize(
    ("capabilities", "used", "precision"),
    [
        ({"avx512_bf16": True}, "AVX512", "bf16-mixed"),
        ({"avx512_bf16": True}, "AVX2", "32-true"),
        ({"avx512_bf16": False}, "AVX512", "32-true"),
        ({"neon": True}, "DEFAULT", "32-true"),
    ],
)
def test_bfloat16_is_chosen_only_where_it_is_native(capabilities, used, precision, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: used)
    assert hardware.training_precision("cpu") == precision


@pytest.mark.parametrize("changed", [other_arguments, other_results])
@pytest.mark.parametrize("name", ["qlinear_prepack", "qlinear_pointwise", "qconv_prepack", "qconv_pointwise"])
def test_a_changed_int8_operator_fails_its_trial(name, changed, monkeypatch):
    trial = inference.operators_work.__wrapped__
    assert trial()
    monkeypatch.setattr(changed, "default", changed, raising=False)
    monkeypatch.setattr(torch.ops.onednn, name, changed)
    assert not trial()


@pytest.mark.parametrize("changed", [None, other_arguments, other_results])
def test_training_takes_floats_without_a_sound_int8_product(changed, monkeypatch):
    monkeypatch.setattr(training, "uses_avx512", lambda _: True)
    monkeypatch.delattr(torch, "_int_mm")
    if changed:
        monkeypatch.setattr(torch, "_int_mm", changed, raising=False)
    assert not training.is_fast(CPU)
