"""SDALF's three descriptors of one crop, side by side."""

import io
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Rectangle
from PIL import Image

from reid_zoo.descriptors.colour import ColourSpace
from reid_zoo.descriptors.histograms import BINS
from reid_zoo.descriptors.rhsp import PATCH

if TYPE_CHECKING:
    from reid_zoo.models.handcrafted.sdalf import Description


def drawn(rgb: np.ndarray, found: Description, space: ColourSpace) -> Image.Image:
    figure = Figure((8, 3.4), layout="constrained")
    panels = figure.subplot_mosaic([["Axes", "WH, torso", "MSCR", "RHSP"], ["Axes", "WH, legs", "MSCR", "RHSP"]])
    for title, panel in panels.items():
        panel.set(title=title, xticks=[], yticks=[])
    (height, width), (neck, waist, torso, legs) = found.mask.shape, found.axes
    person = rgb * np.where(found.mask, 1, 0.35)[..., None]

    panels["Axes"].imshow(person)
    panels["Axes"].hlines([neck, waist], 0, width - 1, "orange")
    panels["Axes"].vlines([torso, legs], [neck, waist], [waist, height - 1], "cyan")

    channels = np.repeat(["C0", "C1", "C2"], BINS[space])
    for title, bars in zip(("WH, torso", "WH, legs"), np.split(found.histogram, 2), strict=True):
        panels[title].bar(range(len(bars)), bars, color=channels)
        panels[title].set_xticks(np.cumsum(BINS[space]) - np.divide(BINS[space], 2), space.upper())

    panels["MSCR"].imshow(np.ones_like(rgb))
    for centre, colour, spread in sorted(zip(*found.regions, strict=True), key=lambda r: -np.linalg.det(r[2])):
        variances, directions = np.linalg.eigh(spread)
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        panels["MSCR"].add_patch(Ellipse(centre, *4 * np.sqrt(variances), angle=angle, color=colour.clip(0, 1)))

    panels["RHSP"].imshow(person)
    for top, left in found.patches.corners:
        panels["RHSP"].add_patch(Rectangle((left - 0.5, top - 0.5), PATCH[1], PATCH[0], fill=False, color="yellow"))

    figure.savefig(png := io.BytesIO(), format="png")
    return Image.open(png).convert("RGB")
