"""Symmetry-driven accumulation of local features (Farenzena et al., CVPR 2010)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from reid_zoo.descriptors import histograms, rhsp
from reid_zoo.descriptors.axes import Axes, find_axes
from reid_zoo.descriptors.colour import ColourSpace, converted, equalised
from reid_zoo.descriptors.mscr import Regions, stable_regions
from reid_zoo.descriptors.region_matching import FIELDS, region_distances
from reid_zoo.evaluation.ranking import Embeddings
from reid_zoo.io.batches import Images, as_list, read_masks
from reid_zoo.io.images import Colour, OneImage, Size, in_rgb
from reid_zoo.models.handcrafted.base import MEAN, STD, on_the_cpu
from reid_zoo.models.pose.network import Pose, as_pose
from reid_zoo.networks.base import network_of
from reid_zoo.networks.config import build
from reid_zoo.networks.modes import mixture_means
from reid_zoo.networks.reid import BATCH_SIZE, Cameras, ReIDModel

Descriptor = Literal["wh", "mscr", "rhsp"]

WEIGHTS = {"wh": 0.4, "mscr": 0.4, "rhsp": 0.2}
SHOTS, REGIONS, PATCHES = 8, 96, 24  # what an embedding has room for
CHANNEL_MEAN = 98 / 255
MIN_FOREGROUND = 0.05
NO_PATCH_DISTANCE = 0.5


class Description(NamedTuple):
    mask: np.ndarray
    axes: Axes
    histogram: np.ndarray
    regions: Regions
    patches: rhsp.Patches


class SDALF(ReIDModel):
    """Weighted histograms (WH), stable colour regions (MSCR) and recurrent patches (RHSP) of the foreground.

    Args:
        pose: The config of the pose network that gives the masks.
        descriptors: Those that are matched.
        colour_space: For all three. By default the authors': HSV for WH, Lab for MSCR and grey for RHSP.
        pattern: MSCR matches regions by row and colour (4), or by column too (5).
    """

    architecture = "sdalf"
    adaptable = False

    def __init__(
        self,
        pose: Mapping[str, Any],
        descriptors: Sequence[Descriptor] = get_args(Descriptor),
        colour_space: ColourSpace | None = None,
        pattern: Literal[4, 5] = 4,
        input_size: Size = (128, 64),
        mean: Sequence[float] = MEAN,
        std: Sequence[float] = STD,
    ) -> None:
        super().__init__(input_size, mean, std)
        known = descriptors and set(descriptors) <= set(WEIGHTS) and colour_space in (None, *get_args(ColourSpace))
        if not known or pattern not in (4, 5):
            raise ValueError("Expected a list from wh, mscr and rhsp; hsv, rgb, lab or None; and pattern 4 or 5.")
        self.pose = as_pose(build(pose))
        self.colour_space, self.pattern = colour_space, pattern
        shapes = {
            "wh": (SHOTS, histograms.LENGTH),
            "mscr": (REGIONS, FIELDS),
            "rhsp": (PATCHES, rhsp.LBP_BINS * (3 if colour_space else 1)),
        }
        self.shapes = {name: shape for name, shape in shapes.items() if name in descriptors}
        self.dimensions = sum(rows * columns for rows, columns in self.shapes.values())

    @classmethod
    def around(
        cls,
        pose: Pose,
        descriptors: Sequence[Descriptor] = get_args(Descriptor),
        colour_space: ColourSpace | None = None,
        pattern: Literal[4, 5] = 4,
    ) -> Self:
        """Ready to use, with its masks from `pose`."""
        model = cls(network_of(pose), descriptors, colour_space, pattern)
        model.pose.load_state_dict(pose.state_dict())
        model.record.training["pose"] = pose.record.summary()
        return model.to(pose.pixel_mean.device).eval()

    @classmethod
    def ready_made(cls, load: Callable[[str], Any]) -> Self:
        return cls.around(load("pose"))

    def arguments(self) -> dict[str, Any]:
        options = {"descriptors": list(self.shapes), "colour_space": self.colour_space, "pattern": self.pattern}
        return {"pose": network_of(self.pose), **options}

    def embed(
        self,
        images: Images,
        *,
        camera: Cameras = None,
        color: Colour = "rgb",
        batch_size: int = BATCH_SIZE,
        progress: bool = False,
        masks: Iterable[OneImage | torch.Tensor] | None = None,
    ) -> torch.Tensor:
        """`masks` replace the pose network's: for each crop, a picture or an array (H, W), bright on the person."""
        if masks is None or camera is not None:  # which it refuses, as SDALF cannot be adapted
            return super().embed(images, camera=camera, color=color, batch_size=batch_size, progress=progress)
        crops, given = as_list(images, color), read_masks(masks, self.input_size)
        if len(given) != len(crops):
            raise ValueError(f"Expected a mask for each of {len(crops)} crops; got {len(given)}.")
        batches = zip(self.batches(crops, batch_size, progress), given.split(batch_size), strict=False)
        rows = [on_the_cpu(self._rows, self.normalise(batch), mask).cpu() for batch, mask in batches]
        return torch.cat([torch.empty(0, self.dimensions), *rows])

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return on_the_cpu(self._rows, pixels, self.pose.locate(255 * pixels).mask_at(self.input_size))

    def picture(
        self, image: OneImage, mask: OneImage | torch.Tensor | None = None, color: Colour = "rgb"
    ) -> Image.Image:
        """The crop with its axes, beside its three descriptors."""
        from reid_zoo.models.handcrafted.sdalf_picture import drawn  # Matplotlib is slow to import

        image = in_rgb(image, color)
        rgb = self.normalise(next(self.batches([image], 1)))[0].permute(1, 2, 0).cpu().numpy()
        given = (
            self.pose.bodies([image]).mask_at(self.input_size) if mask is None else read_masks([mask], self.input_size)
        )
        return drawn(rgb, self.describe(rgb, given[0].numpy() > 0.5), self.colour_space or "hsv")

    def describe(self, rgb: np.ndarray, mask: np.ndarray) -> Description:
        """Describe one image (H, W, 3) from 0 to 1. A nearly empty mask counts as the whole crop."""
        mask = mask if mask.mean() > MIN_FOREGROUND else np.ones_like(mask)
        space = self.colour_space
        axes = find_axes(converted(rgb, "hsv"), mask)
        balanced = (rgb * CHANNEL_MEAN / rgb.mean(axis=(0, 1)).clip(min=1e-3)).clip(0, 1)
        return Description(
            mask,
            axes,
            histograms.weighted_histograms(equalised(rgb), mask, axes, space or "hsv"),
            stable_regions(equalised(balanced, mask), mask, axes),
            rhsp.recurrent_patches(rgb, converted(rgb, space) if space else rgb.mean(2, keepdims=True), mask, axes),
        )

    def pool(self, frames: torch.Tensor) -> torch.Tensor:
        """Multi-shot: of up to `SHOTS` evenly spaced frames, all histograms and patches, and their regions grouped."""
        shots = frames[torch.linspace(0, len(frames) - 1, min(len(frames), SHOTS)).round().long()]
        pooled = {}
        for name, sets in self._unpacked(shots).items():
            rows = sets.transpose(0, 1)[sets.any(dim=2).T]  # every frame's best before any frame's second best
            groups = round(len(rows) / len(shots))
            if name == "mscr" and 1 < groups < len(rows):
                rows = F.pad(mixture_means(rows[:, 1:], groups, "diag"), (1, 0), value=1)
            pooled[name] = rows
        return self._packed(pooled)

    def distance(self, queries: Embeddings, gallery: Embeddings) -> torch.Tensor:
        """Distances from 0 to 1. MSCR's part is relative to the farthest of `gallery`, as the method defines it."""
        first, second = self._unpacked(self.checked(queries)), self._unpacked(self.checked(gallery))
        if not len(queries) or not len(gallery):
            return torch.empty(len(queries), len(gallery))
        parts = [WEIGHTS[name] * self._distance(name, first[name], second[name]) for name in self.shapes]
        return torch.stack(parts).sum(dim=0) / sum(WEIGHTS[name] for name in self.shapes)

    def require_fixed_distance(self) -> None:
        if "mscr" in self.shapes:
            raise ValueError("SDALF's distance is relative to the gallery, so it can have no threshold.")

    def _distance(self, name: str, queries: torch.Tensor, gallery: torch.Tensor) -> torch.Tensor:
        if name == "mscr":
            used = queries.new_tensor([1, self.pattern == 5, 1, 1, 1, 1])
            return region_distances(queries * used, gallery * used)
        nearest, filled = histograms.nearest_histograms(queries, gallery), queries.any(dim=2, keepdim=True)
        if name == "wh":
            return 1 - ((1 - nearest) * filled).sum(dim=1) / filled.sum(dim=1).clamp(min=1)
        return nearest.amin(dim=1).where(filled[:, 0] & gallery[:, 0].any(dim=1), NO_PATCH_DISTANCE)

    def _rows(self, pixels: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            found = pool.map(self.describe, pixels.permute(0, 2, 3, 1).numpy(), masks.numpy() > 0.5)
            return torch.stack([self._row(description) for description in found])

    def _row(self, found: Description) -> torch.Tensor:
        centres, colours, _ = found.regions
        colours = converted(colours[None], self.colour_space or "lab")[0] if len(colours) else colours
        regions = np.hstack([np.ones((len(centres), 1)), centres / self.input_size[0], colours])
        sets = {"wh": found.histogram[None], "mscr": regions, "rhsp": found.patches.histograms}
        return self._packed({name: torch.from_numpy(rows).float() for name, rows in sets.items()})

    def _packed(self, sets: Mapping[str, torch.Tensor]) -> torch.Tensor:
        padded = [F.pad(sets[name], (0, 0, 0, rows - len(sets[name]))) for name, (rows, _) in self.shapes.items()]
        return torch.cat([part.flatten() for part in padded])

    def _unpacked(self, embeddings: torch.Tensor) -> dict[str, torch.Tensor]:
        parts = embeddings.split([rows * columns for rows, columns in self.shapes.values()], dim=1)
        return {name: part.unflatten(1, shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}
