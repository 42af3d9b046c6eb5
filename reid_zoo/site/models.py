"""The model of a site, which it finds again: among the shipped ones, or as a copy within its own file."""

import io
import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from reid_zoo.files import packaged
from reid_zoo.networks.config import identity_of
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.networks.wrapped import Wrapped
from reid_zoo.runtime.engines import Engine
from reid_zoo.site.store import Store
from reid_zoo.storage.layout import checkpoints_in
from reid_zoo.tracking.loop import embed_crops
from reid_zoo.zoo.loading import load_reid

AT_ONCE = 100  # tracklets


def shipped_folder(model: ReIDModel) -> Path | None:
    """The folder of the shipped checkpoint that equals the model, with its threshold and text map."""
    folder = checkpoints_in(packaged("checkpoints")).get(model.title)
    return folder if folder and _shipped(folder) == _marks(model) else None


def note_model(store: Store, model: ReIDModel) -> None:
    """A wrapped torch module cannot be saved as it is, so it must be given again whenever the site is opened."""
    store.note("model", identity_of(model))
    store.note("model_name", model.title)
    store.run("DELETE FROM model_files")
    unsaved = any(isinstance(part, Wrapped) and not isinstance(part.network, Engine) for part in model.modules())
    if not unsaved and shipped_folder(model) is None:
        with tempfile.TemporaryDirectory() as scratch:
            for file in model.save_pretrained(Path(scratch, "model")).iterdir():
                store.run("INSERT INTO model_files VALUES (?, ?)", file.name, file.read_bytes())


def model_of(store: Store, where: object) -> ReIDModel:
    name, files = store.about("model_name"), store.rows("SELECT name, content FROM model_files")
    with tempfile.TemporaryDirectory() as scratch:
        for file, content in files:
            Path(scratch, Path(file).name).write_bytes(content)
        folder = Path(scratch) if files else checkpoints_in(packaged("checkpoints")).get(name)
        if folder is None:
            raise ValueError(f"{where} was made with {name}, which could not be saved. Give it as the site's model.")
        return load_reid(folder)


def embed_again(store: Store, model: ReIDModel) -> None:
    """Every tracklet, from its thumbnails."""
    for camera in store.cameras():
        view = model.for_camera(camera if camera in model.cameras else None)
        numbers = store.column(
            "SELECT t.id FROM tracklets t JOIN recordings r ON r.id = recording WHERE camera = ?", camera
        )
        for first in range(0, len(numbers), AT_ONCE):
            thumbnails = {number: store.thumbnails(number) for number in numbers[first : first + AT_ONCE]}
            images = [Image.open(io.BytesIO(one.jpeg)) for own in thumbnails.values() for one in own]
            crops = iter(embed_crops(view, images))
            for number, own in thumbnails.items():
                mean = np.average([next(crops).embedding for _ in own], 0, [one.quality + 1e-6 for one in own])
                store.run("UPDATE looks SET mean = ? WHERE tracklet = ?", mean.astype(np.float16).tobytes(), number)


@lru_cache
def _shipped(folder: Path) -> tuple[object, ...]:
    return _marks(load_reid(folder, device="cpu"))


def _marks(model: ReIDModel) -> tuple[object, ...]:
    return identity_of(model), model.threshold, model.record.training.get("text_map")
