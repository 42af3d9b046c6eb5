"""What only a GPU can show. Without one, these are skipped."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from test_machines import METHODS, TINY, people, trainer

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.samples import paths_in
from reid_zoo.models.ide.module import IDEModule
from reid_zoo.training.optimization import Optimization

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICE = "cuda"


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits(method, precision):
    run = trainer(module := METHODS[method](), accelerator=DEVICE, precision=precision)
    run.fit(module, people())
    assert run.test(module, people(), verbose=False)[0]
    assert reid_zoo.load(module.model.save_pretrained("saved")).embed(people().current.train[0].path).isfinite().all()


def test_compiling_leaves_accumulated_gradients_as_they_are():
    weights = []
    for compiled in (False, True):
        torch.manual_seed(0)
        module = IDEModule(**TINY, optimization=Optimization("sgd", lr=0.01, compile=compiled))
        trainer(module, accelerator=DEVICE, accumulate_grad_batches=2, max_steps=4).fit(module, people())
        weights.append(
            torch.nn.utils.parameters_to_vector(module.model.to(memory_format=torch.contiguous_format).parameters())
        )
    torch.testing.assert_close(*weights, atol=2e-3, rtol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("name", ["dinov2-mixed", "ide-market1501", "cvsl-market1501"])
def test_embeddings_are_those_of_the_cpu(name, precision):
    crops = paths_in(people().test_protocols())[:8]
    found = reid_zoo.load(name, device=DEVICE, precision=precision).embed(crops)
    assert F.cosine_similarity(found, reid_zoo.load(name, device="cpu", precision="float32").embed(crops)).min() > 0.99


@pytest.mark.parametrize("rerank", [False, True])
def test_scores_are_those_of_the_cpu(rerank):
    centres, ids = torch.randn(50, 32), torch.arange(500) % 50
    rows, labels = centres[ids] + torch.randn(500, 32), {"query_ids": ids[:100], "gallery_ids": ids[100:]}
    scores = [reid_zoo.score(x[:100], x[100:], **labels, rerank=rerank).mAP for x in (rows, rows.to(DEVICE))]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_adapting_leaves_the_random_state_and_agrees_with_the_cpu():
    for sample in (samples := Synthetic(frames=2).current.train[::2]):
        Path("site", sample.camera).mkdir(parents=True, exist_ok=True)
        Path("site", sample.camera, Path(sample.path).name).symlink_to(sample.path)
    state = torch.cuda.get_rng_state()
    models = [reid_zoo.load(device=device, precision="float32").adapt("site") for device in (DEVICE, "cpu")]
    assert torch.equal(state, torch.cuda.get_rng_state())
    assert F.cosine_similarity(*(model.embed(samples[0].path, camera="0") for model in models)) > 0.95
