"""The detector, as it runs after training: a single-shot detector (Liu et al., 2016) on MobileNetV2."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.io.detections import Detections, lengths
from reid_zoo.io.images import Colour, OneImage, Size, as_array
from reid_zoo.networks.backbone import Pyramid
from reid_zoo.networks.base import ZooModel
from reid_zoo.runtime.int8 import inference as int8
from reid_zoo.runtime.int8.mobilenet import MobileNet
from reid_zoo.runtime.routes import Routes, routed

BACKBONE = "mobilenetv2_100.ra_in1k"
ANCHORS = {  # by stride, their widths and heights
    16: [(7.89, 25.77), (16.91, 51.56), (22.87, 80.93), (31.27, 114.4)],
    32: [(40.43, 154.05), (51.78, 201.31), (65.56, 255.94), (82.94, 326.97), (110.78, 428.21)],
}
STRIDE = max(ANCHORS)
SHIFT, GROWTH = 0.1, 0.2  # of an anchor's centre and logarithmic size, for each unit that the network puts out
MIN_SCORE, SURE_SCORE, OVERLAP = 0.3, 0.55, 0.5  # under the second, a box may well be of furniture
CANDIDATES = 2000  # at each scale, before suppression

SQUEEZE = 0.8  # of the width, as in most training pictures
COARSEST = 288  # the root of the area at which a person can fill the picture
SMALL, LARGE = 48, 400  # pixels of a person's height, between which the network does best


class Trunk(Pyramid):
    def _create(self, *, pretrained: bool) -> Any:
        network = super()._create(pretrained=pretrained)
        network.conv_head = network.bn2 = nn.Identity()  # which only some versions of timm prune
        return network


class Detector(ZooModel):
    """Finds people in pictures of any size. `input_size` is only that of training."""

    architecture = "detector"

    def __init__(
        self, input_size: Size = (352, 352), mean: Sequence[float] = (0, 0, 0), std: Sequence[float] = (1, 1, 1)
    ) -> None:
        super().__init__(input_size, mean, std)
        self.backbone = Trunk(BACKBONE, self.input_size)
        widths = self.backbone.channels[-len(ANCHORS) :]
        self.context = nn.Conv2d(widths[1], widths[0], 1)
        self.heads = nn.ModuleList(_head(width, len(own)) for width, own in zip(widths, ANCHORS.values(), strict=True))

    def detect(self, frame: OneImage, *, color: Colour = "rgb", min_score: float = MIN_SCORE) -> Detections:
        """The people in a path, a PIL image or a uint8 array (H, W, 3), the surest first.

        It looks at a small copy, and then at larger ones for as long as it finds nobody or mostly small people.
        """
        pixels, found = as_array(frame, color), []
        with self.inference(), routed(self.routes()):
            for scale in (scales := pyramid(pixels.shape[:2])):
                found.append(self.at_scale(pixels, scale, min(min_score, MIN_SCORE)))
                heights = scale * lengths(found[-1].boxes[found[-1].scores >= MIN_SCORE])
                if len(found) > 1 and len(heights) and np.median(heights) > SMALL:
                    break
        whole = merged(found, scales)
        return whole[whole.scores >= min_score]

    def at_scale(self, pixels: np.ndarray, scale: float, min_score: float = MIN_SCORE) -> Detections:
        """Detect in one resized copy of an RGB array, with boxes in the array's pixels. Call it within `inference`."""
        height, width = pixels.shape[:2]
        size = [STRIDE * max(1, round(side * scale / STRIDE)) for side in (height, SQUEEZE * width)]
        image = torch.from_numpy(np.require(pixels, requirements=["C", "W"])).permute(2, 0, 1)[None]
        image = F.interpolate(image, size, mode="bilinear", antialias=True).to(self.pixel_mean.device)
        boxes, scores = (part[0] for part in self(image))
        scores, best = scores.topk(min(CANDIDATES, int((scores >= min_score).sum())))
        corners = boxes[best].cpu().numpy() * ([width / size[1], height / size[0]] * 2)
        return Detections.of(corners.clip(0, [width, height] * 2), scores.cpu().numpy()).suppressed(OVERLAP)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """RGB in [0, 255], (N, 3, H, W), to every anchor's box (N, A, 4) and score (N, A)."""
        boxes, logits, _ = self.predict(self.normalise(images))
        return boxes, logits.sigmoid()

    def predict(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For normalised pixels, the boxes, the logits, and each anchor's centre and stride (A, 3)."""
        fine, coarse = self.backbone.levels(pixels)[-2:]
        with torch.autocast(pixels.device.type, enabled=False):  # in bfloat16, boxes would snap to a coarse grid
            fine, coarse = fine.float(), coarse.float()
            levels = fine + F.interpolate(self.context(coarse), fine.shape[2:]), coarse
            decoded = [_decoded(*each) for each in zip(self.heads, levels, ANCHORS, strict=True)]
        boxes, logits, cells = (torch.cat(parts, dim=1) for parts in zip(*decoded, strict=True))
        return boxes, logits, cells[0]

    def runs_in_int8(self) -> bool:
        return int8.is_available(self.pixel_mean.device)

    def routes(self) -> Routes:
        fast = self.precision == torch.int8 and self.runs_in_int8()
        return {self.backbone: MobileNet(self.backbone.network)} if fast else {}


def pyramid(size: Sequence[int]) -> list[float]:
    """The scales at which people of every height are found in a picture of this size, the coarsest first."""
    coarsest = min(2, COARSEST / math.sqrt(math.prod(size)))
    if coarsest > 0.35:  # a small picture is enlarged, but at most twice
        return sorted({coarsest, min(2, 2 * coarsest)})
    scales = [coarsest * 2**level for level in range(math.ceil(-math.log2(coarsest)))]
    return [*scales, 1.0] if scales[-1] < 0.7 else scales


def merged(found: Sequence[Detections], scales: Sequence[float]) -> Detections:
    """Join the detections of rising scales. Each keeps the people who are neither too small for it nor too large."""
    parts = []
    for level, (own, scale) in enumerate(zip(found, scales, strict=False)):
        heights = scale * lengths(own.boxes)
        parts.append(own[((heights < LARGE) | (level == 0)) & ((heights > 2 * SMALL) | (level == len(found) - 1))])
    boxes, scores = np.concatenate([part.boxes for part in parts]), np.concatenate([part.scores for part in parts])
    return Detections.of(boxes, scores)[np.argsort(-scores, kind="stable")].suppressed(OVERLAP)


def _head(width: int, anchors: int) -> nn.Module:
    """Two features from each channel, and from those a box and a logit for each anchor."""
    spatial = nn.Conv2d(width, 2 * width, 3, padding=1, groups=width)
    return nn.Sequential(spatial, nn.ReLU(), nn.Conv2d(2 * width, 5 * anchors, 1))


def _decoded(head: nn.Module, features: torch.Tensor, stride: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    outputs, sizes = head(features).permute(0, 2, 3, 1).unflatten(3, (-1, 5)), features.new_tensor(ANCHORS[stride])
    rows, columns = (stride * (torch.arange(side, device=features.device) + 0.5) for side in features.shape[2:])
    cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2)[None, :, :, None]
    centres = cells + SHIFT * sizes * outputs[..., :2]
    halves = sizes / 2 * (GROWTH * outputs[..., 2:4]).clamp(max=4).exp()
    boxes, cells = torch.cat([centres - halves, centres + halves], dim=4), cells.expand_as(centres[:1])
    return boxes.flatten(1, 3), outputs[..., 4].flatten(1), F.pad(cells, (0, 1), value=stride).flatten(1, 3)
