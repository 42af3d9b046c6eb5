"""Lay out the pictures of the recipe `detector` below $REID_ZOO_DATA/pictures.

python scripts/label_pictures.py intel-0202 WEB_PHOTOS VOC2007 PennFudanPed ShanghaiTech/part_B

The first argument is the checkpoint that start_detector.py writes. WEB_PHOTOS is a mixed export in YOLO's layout, whose
pictures of Open Images and COCO are told by their names. Those of Open Images outside its `train` are held back.

ShanghaiTech labels only heads, so that detector's boxes serve there. In the other sets, what it finds beside their own
boxes is marked as unsure, since they leave some people out.
"""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image

import reid_zoo
from reid_zoo.data.benchmarks.pictures import labels_of
from reid_zoo.io.detections import Detections, areas, box_iou

UNSURE = 0.3
EMPTY_EVERY = 4  # of VOC's pictures without people
TILES = [(left, top, left + 640, top + 512) for left in (0, 384) for top in (0, 256)]


def save(title, name, image, labels):
    root = Path(os.environ["REID_ZOO_DATA"], "pictures", title)
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    image.save(root / f"images/{name}.jpg", quality=95)
    start, end = np.hsplit(labels.boxes / (image.size * 2), 2)
    rows = np.c_[np.zeros(len(labels)), (start + end) / 2, end - start, labels.scores]
    np.savetxt(root / f"labels/{name}.txt", rows, "%.5g")


def completed(detector, image, boxes, scores=1.0):
    labels, found = Detections.of(boxes, scores), detector.detect(image, min_score=0.8).boxes
    others = found[box_iou(found, labels.boxes).max(axis=1, initial=0) < 0.2]
    return Detections.of(np.r_[labels.boxes, others], np.r_[labels.scores, np.full(len(others), UNSURE)])


def web_photos(detector, root):
    for title, stem in {"coco": r"\d{12}", "open-images": "[0-9a-f]{16}"}.items():
        files = {f.name.split("_")[0]: f for f in sorted(root.glob("*/images/*")) if re.match(f"{stem}_jpg", f.name)}
        for name, file in files.items():
            image, part = Image.open(file).convert("RGB"), file.parents[1].name
            boxes = labels_of([file])[0].boxes * (image.size * 2)
            if title == "coco" or part == "train":
                save(title, name, image, completed(detector, image, boxes))
            else:
                save(f"{title}-{part}", name, image, Detections.of(boxes))


def voc(detector, root):
    for number, file in enumerate(sorted(root.glob("Annotations/*.xml"))):
        people = [one for one in ElementTree.parse(file).findall("object") if one.findtext("name") == "person"]
        boxes = [[float(one.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")] for one in people]
        scores = [UNSURE if one.findtext("difficult") == "1" else 1 for one in people]
        if people or not number % EMPTY_EVERY:
            save("voc2007", file.stem, Image.open(root / f"JPEGImages/{file.stem}.jpg"), Detections.of(boxes, scores))


def penn_fudan(detector, root):
    for file in sorted(root.glob("PNGImages/*.png")):
        boxes = re.findall(r"\((\d+), (\d+)\) - \((\d+), (\d+)\)", (root / f"Annotation/{file.stem}.txt").read_text())
        image = Image.open(file).convert("RGB")
        save("penn-fudan", file.stem, image, completed(detector, image, np.array(boxes, float)))


def shanghai(detector, root):
    for number, file in enumerate(sorted(root.glob("*/images/*.jpg"))):
        image = Image.open(file).convert("RGB")
        with detector.inference():
            found, larger = (detector.at_scale(np.array(image), scale, 0.15) for scale in (0.7, 1.2))
        # Sure where it is found at both scales. The larger one also sees the far crowd.
        agreement = (box_iou(found.boxes, larger.boxes) > 0.6) * larger.scores
        sure = found.scores + agreement.max(axis=1, initial=0) > 1.1
        others = larger.boxes[box_iou(larger.boxes, found.boxes).max(axis=1, initial=0) < 0.5]
        boxes, scores = np.r_[found.boxes, others], np.r_[np.where(sure, 1, UNSURE), np.full(len(others), UNSURE)]
        for count, (left, top, right, bottom) in enumerate(TILES):
            inside = boxes.clip([left, top] * 2, [right, bottom] * 2) - [left, top] * 2
            shown = areas(inside) / np.maximum(areas(boxes), 1)
            labels = Detections.of(inside, np.where(shown > 0.5, scores, UNSURE))[shown > 0]
            save("shanghaitech-b", f"{number}_{count}", image.crop((left, top, right, bottom)), labels)


if __name__ == "__main__":
    start = reid_zoo.load(sys.argv[1])
    for lay_out, folder in zip((web_photos, voc, penn_fudan, shanghai), sys.argv[2:], strict=True):
        lay_out(start, Path(folder))
