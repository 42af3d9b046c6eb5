"""What only a GPU can show. Without one, these are skipped."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from footage import boxed
from test_detector import finds, pictures, two_people  # noqa: F401
from test_machines import METHODS, TINY, people, trainer

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.samples import paths_in
from reid_zoo.data.scene import Walk, scene
from reid_zoo.io.detections import box_iou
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


def test_a_pruned_student_learns_from_cached_targets():
    options = {"backbone": "test_vit.r160_in1k", "input_size": (32, 32), "pretrained": False}
    start = str(IDEModule(**options).model.save_pretrained("start"))
    student = {"student_augmentation": reid_zoo.Augmentation(tilt=0.5), "optimization": Optimization("muon")}
    module = IDEModule(**options, **student, start_from=start, mlp_width=96, teacher="pose", teacher_views=3)
    trainer(module, accelerator=DEVICE, precision="bf16-mixed").fit(module, people())
    assert module.model.embed(people().current.train[0].path).isfinite().all()


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_the_detectors_boxes_are_those_of_the_cpu(precision):
    frame, _ = two_people()
    found = reid_zoo.load("detector", device=DEVICE, precision=precision).detect(frame)
    wanted = reid_zoo.load("detector", device="cpu", precision="float32").detect(frame)
    assert box_iou(wanted.boxes, found.boxes).max(axis=1).min() > 0.9


def test_the_detector_is_fine_tuned(cli, pictures):  # noqa: F811
    options = "--model.start_from detector --model.input_size [352,352] --trainer.max_steps 1"
    cli("fit", *pictures, *options.split(), "--trainer.accelerator", DEVICE, "--trainer.precision", "bf16-mixed")
    frame, truth = two_people()
    assert finds(reid_zoo.load("runs/detector-pictures/version_0/model").detect(frame), truth)


def test_people_are_tracked_from_pixels():
    tracker, walks = reid_zoo.Tracker(), [Walk(0, 0, 3, 30, 100), Walk(1, 0, 3, 380, 300)]
    for n, (frame, rows) in enumerate(scene(walks, np.arange(6) / 5)):
        found, truth = tracker.track(frame[..., ::-1], camera="door", time=n / 5), boxed(rows)
    assert sorted(found.people) == [1, 2]
    assert sorted(box_iou(found.boxes, truth.boxes).argmax(axis=1)) == [0, 1]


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
