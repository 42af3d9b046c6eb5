"""Heat maps drawn over the crops of a page."""

import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from reid_zoo.io.images import read_image
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.progress import progress_bar
from reid_zoo.reports.page import THUMBNAIL, Row, Tile

HEATED_QUERIES = 20
OPACITY = 0.65  # where it is hottest
CAPTION = (
    "Heat maps glow where covering a crop moves it farthest from its query, or a query from its first result. "
    f"They are drawn for up to {HEATED_QUERIES} queries."
)


def with_heat(model: ReIDModel, rows: Sequence[Row]) -> list[Row]:
    first = progress_bar(rows[:HEATED_QUERIES], len(rows[:HEATED_QUERIES]), "Drawing heat maps")
    return [
        *(
            Row(_heated(model, query, results[0]) if results else query, [_heated(model, r, query) for r in results])
            for query, results in first
        ),
        *rows[HEATED_QUERIES:],
    ]


def _heated(model: ReIDModel, tile: Tile, other: Tile) -> Tile:
    if not all(isinstance(one.picture, str) and os.path.isfile(one.picture) for one in (tile, other)):
        return tile  # a saved gallery outlives its files
    own_camera, other_camera = (one.camera if one.camera in model.cameras else None for one in (tile, other))
    against = model.embed(str(other.picture), camera=other_camera)
    heat = model.heat_maps(str(tile.picture), against, camera=own_camera)[0].numpy()
    glow = np.stack([np.ones_like(heat), heat**2, np.zeros_like(heat), OPACITY * heat], axis=2)  # from red to yellow
    (picture := read_image(str(tile.picture))).thumbnail(THUMBNAIL)
    overlay = Image.fromarray((255 * glow).astype(np.uint8)).resize(picture.size)
    picture.paste(overlay, mask=overlay)
    return tile._replace(picture=picture)
