"""The detector: finding, scales, training and export. All pictures are rendered."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from footage import boxed, person_crop
from PIL import Image
from torchvision.ops import masks_to_boxes

import reid_zoo
from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.scene import SIZE, Walk, scene
from reid_zoo.evaluation.detection import detection_scores
from reid_zoo.io.detections import Detections, box_iou
from reid_zoo.io.frames import Frame
from reid_zoo.models.detector.module import DetectorModule
from reid_zoo.models.detector.network import MIN_SCORE
from reid_zoo.tracking.detectors import PersonDetector


@pytest.fixture(scope="module")
def detector():
    return reid_zoo.load("detector", device="cpu")


def two_people(time=1):
    ((frame, rows),) = scene([Walk(0, 0, 3, 30, 100), Walk(1, 0, 3, 380, 300)], [time])
    return frame, boxed(rows)


def finds(found, truth):
    """The rendered boxes are wider than their people."""
    return len(found) == len(truth) and (box_iou(truth.boxes, found.boxes).max(axis=1) > 0.25).all()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_detects_in_floats(precision):
    frame, truth = two_people()
    assert finds(reid_zoo.load("detector", precision=precision).detect(frame), truth)


def test_it_takes_paths_images_and_arrays(detector):
    frame, truth = two_people()
    Image.fromarray(frame).save("a.png")
    found = detector.detect(frame)
    assert finds(found, truth)
    assert found.scores.tolist() == sorted(found.scores, reverse=True)
    for same in (
        detector.detect("a.png"),
        detector.detect(Image.open("a.png")),
        detector.detect(frame[..., ::-1], color="bgr"),
    ):
        np.testing.assert_array_equal(same.boxes, found.boxes)
    for size in ((1, 1), (3, 900), (300, 400)):
        assert detector.detect(np.full(size, 90, np.uint8)).boxes.shape == (0, 4)
    with pytest.raises(ValueError, match="gives no embeddings"):
        reid_zoo.Gallery(detector)


def test_int8_agrees_with_floats(detector):
    ours, exact = (
        model.detect(two_people()[0]) for model in (detector, reid_zoo.load("detector", precision="float32"))
    )
    assert (box_iou(ours.boxes, exact.boxes).max(axis=1) > 0.85).all()


def test_it_finds_somebody_who_is_tilted_or_fills_the_picture(detector):
    frame, truth = two_people()
    tilted = Image.fromarray(frame[:, :170]).rotate(20, fillcolor=tuple(frame[0, 0]))
    assert finds(detector.detect(tilted), truth[:1])
    assert finds(detector.detect(Image.fromarray(person_crop(0)).resize((900, 1800))), Detections.of([0, 0, 900, 1800]))


def in_4k(time, present):
    frame, (small, truth) = np.empty((2160, 3840, 3), np.uint8), two_people(time)
    frame[:1400], frame[1400:] = small[0, 0], small[-1, 0]
    if present:
        frame[1320:1440, 3000:3288] = Image.fromarray(small).resize((288, 120))
    return frame, Detections.of(0.6 * truth.boxes + [3000, 1320] * 2)


@pytest.mark.parametrize("empty", [0, 3])
def test_people_75_pixels_high_are_found_in_4k(detector, empty):
    frames = [in_4k(n / 5, n >= empty) for n in range(empty + 8)]
    detect = PersonDetector(detector).for_camera()
    found = [detect([Frame(n + 1, n / 5, frame)])[0] for n, (frame, _) in enumerate(frames)]
    assert (finds(found[-1], frames[-1][1]), sum(map(len, found[:empty]))) == (True, 0)


def test_frames_in_which_nothing_changed_are_not_looked_at(detector, monkeypatch):
    (frame, truth), rng, sizes = two_people(), np.random.default_rng(0), []
    detect, forward = PersonDetector(detector).for_camera(), detector.forward
    monkeypatch.setattr(detector, "forward", lambda images: sizes.append(images.shape[2:]) or forward(images))
    detect([Frame(1, 0, frame)])
    sizes.clear()
    noisy = (
        Frame(n, n / 5, (frame + rng.normal(0, 5, frame.shape)).clip(0, 255).astype(np.uint8)) for n in range(2, 20)
    )
    assert (all(finds(found, truth) for found in detect(list(noisy))), sizes) == (True, [])
    moved, truth = two_people(1.2)
    assert finds(detect([Frame(20, 4, moved)])[0], truth)
    assert sizes[0].numel() <= frame.size / 3


def test_what_is_no_detector_is_refused():
    with pytest.raises(ValueError, match="pose is no detector"):
        PersonDetector("pose")
    with pytest.raises(FileNotFoundError, match="Did you mean detector"):
        PersonDetector("detecter")
    with pytest.raises(ValueError, match="rows of left"):
        PersonDetector(lambda _: [[1, 2, 3]]).whole(two_people()[0])


def test_scores_of_a_worked_case():
    labels = Detections.of([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 60, 10]], [1, 1, 0.3])
    found = Detections.of(
        [[0, 0, 10, 10], [0, 0, 10, 9], [41, 0, 45, 9], [20, 0, 30, 9], [70, 0, 80, 9]], [0.9, 0.8, 0.7, 0.6, 0.5]
    )
    assert detection_scores([(found, labels)]) == pytest.approx({"F1": 0.8, "best_score": 0.6, "AP": (1 + 2 / 3) / 2})


@pytest.fixture
def pictures():
    for folder in ("images", "labels"):
        Path("set", folder).mkdir(parents=True)
    for n in range(8):
        frame, truth = two_people(n / 4)
        Image.fromarray(frame).save(f"set/images/{n}.png")
        start, end = np.hsplit(truth.boxes / (SIZE * 2), 2)
        np.savetxt(f"set/labels/{n}.txt", np.c_[np.zeros(2), (start + end) / 2, end - start], "%g")
    Image.new("RGB", SIZE).save("set/images/empty.png")
    options = ["--config", "detector", "--data", "pictures", "--data.root", "set", "--data.people_per_batch", 4]
    return [
        *options,
        "--model.optimization.compile",
        "false",
        "--model.input_size",
        "[96, 96]",
        "--trainer.precision",
        "32-true",
    ]


def test_it_learns_from_a_folder_in_the_layout_of_yolo(cli, pictures):
    options = [
        "--model.start_from",
        "null",
        "--model.pretrained",
        "false",
        "--model.optimization.frozen_layers",
        0,
        "--model.optimization.lr",
        3e-3,
    ]
    cli(
        "fit",
        *pictures,
        *options,
        "--data.val_fraction",
        0.25,
        "--trainer.max_epochs",
        25,
        "--trainer.check_val_every_n_epoch",
        25,
        "--trainer.enable_checkpointing",
        "false",
    )
    rows = list(csv.DictReader(Path("runs/detector-pictures/version_0/metrics.csv").read_text().splitlines()))
    first, *_, last = (float(row["train/box"]) for row in rows if row["train/box"])
    assert (last < first, any(row["val/F1"] for row in rows)) == (True, True)
    assert "7 pictures with boxes" in Path("runs/detector-pictures/version_0/model/README.md").read_text()
    Path("set/labels/3.txt").write_text("0 120 50 64 128")
    assert "3.txt must have rows" in cli("fit", *pictures, *options, "--data.val_fraction", 0, fails=True).err


def test_the_shipped_one_is_fine_tuned(cli, pictures):
    cli(
        "fit", *pictures, "--model.start_from", "detector", "--model.input_size", "[352, 352]", "--trainer.max_steps", 1
    )
    frame, truth = two_people()
    assert finds(PersonDetector("runs/detector-pictures/version_0/model").whole(frame), truth)


@pytest.mark.parametrize("seed", range(3))
def test_labels_move_with_their_pictures(seed):
    torch.manual_seed(seed)
    module = DetectorModule((128, 128), 0.5, 0.5, augmentation=reid_zoo.Augmentation(shift=0.1, zoom=0.2, stretch=0.2))
    across, down = torch.meshgrid(*[torch.arange(128) + 0.5] * 2, indexing="xy")
    oval = 255 * (((across - 56) / 12) ** 2 + ((down - 70) / 30) ** 2 < 1).expand(8, 3, -1, -1).byte()
    module.labels, rows = [torch.tensor([[44, 40, 68, 100, 128]]) / 128], torch.zeros(8).long()
    batch = module.augmented(TrainBatch(oval, rows, rows, rows, rows))
    torch.testing.assert_close(masks_to_boxes(batch.images[:, 0] > 190), batch.targets[:, 0, :4], atol=2.5, rtol=0)


def test_it_is_exported_for_any_size(cli):
    import onnxruntime

    cli("export", "detector")
    frame, truth = two_people()
    boxes, scores = onnxruntime.InferenceSession("detector.onnx").run(None, {"images": frame.transpose(2, 0, 1)[None]})
    assert finds(Detections.of(boxes[0], scores[0])[scores[0] > MIN_SCORE].suppressed(0.5), truth)
    assert "float32" in cli("export", "detector", "--precision", "int8", fails=True).err
