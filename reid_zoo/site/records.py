"""What can be read from a site, or changed in it, without its model. This imports no PyTorch, which is slow."""

import logging
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from reid_zoo.files import StrPath, fingerprint
from reid_zoo.site import correcting, forgetting, outputs
from reid_zoo.site.exporting import export
from reid_zoo.site.folder import PAGE, start_site
from reid_zoo.site.sources import Moment, seconds_of
from reid_zoo.site.store import Database, Store, Visit
from reid_zoo.storage import site_file

WRITTEN_UP_TO = 50_000  # tracklets, beyond which the text files and the page wait for `write`

log = logging.getLogger(__name__)


class Records:
    """The tracklets and people of the site in `folder`, or of one in memory."""

    def __init__(self, folder: StrPath | None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser().resolve()
        if self.folder is not None and not (self.folder / site_file.NAME).exists():
            start_site(self.folder)
        self.database = Database(self.folder and self.folder / site_file.NAME)

    def __str__(self) -> str:
        return str(self.folder or "The site")

    @property
    def people(self) -> list[int]:
        with self.database.transaction() as store:
            return store.people()

    @property
    def visits(self) -> list[Visit]:
        with self.database.transaction() as store:
            return store.visits()

    @property
    def names(self) -> dict[int, str]:
        with self.database.transaction() as store:
            return store.names()

    @property
    def boxes(self) -> dict[str, np.ndarray]:
        """By camera (N, 6): frame from 1, person, left, top, width, height. Frames count on through its files."""
        with self.database.transaction() as store:
            return {camera: outputs.rows_of(store, camera)[:, :6] for camera in store.cameras()}

    def resolve(self, person: int) -> int:
        """The number under which somebody goes on after any merges. Every method takes the older numbers too."""
        with self.database.transaction() as store:
            return store.resolved(person)

    def tracklets(self, person: int) -> list[int]:
        with self.database.transaction() as store:
            return store.column("SELECT id FROM tracklets WHERE person = ? ORDER BY id", store.resolved(person))

    def merge(self, first: int, second: int) -> int:
        """Make two people one, and return the older number, under which they go on."""
        with self.changing() as store:
            return correcting.merge(store, first, second)

    def split(self, person: int, tracklets: Collection[int]) -> int:
        """Give these of a person's tracklets a new number, and return it."""
        with self.changing() as store:
            return correcting.split(store, person, tracklets)

    def name(self, person: int, name: str | None) -> None:
        """Name a person. None or an empty name takes theirs away."""
        with self.changing() as store:
            text = name.encode(errors="replace").decode() if name else None
            store.run("UPDATE people SET name = ? WHERE number = ?", text, store.resolved(person))

    def ignore(self, person: int, ignored: bool = True) -> None:
        """Leave them out of every result, as for a poster, and keep no later sighting. False takes them in again."""
        with self.changing() as store:
            store.run("UPDATE people SET ignored = ? WHERE number = ?", ignored, store.resolved(person))

    def forget(self, person: int | None = None, *, before: Moment | None = None) -> list[Path]:
        """Erase a person, or every tracklet that began before a time. Returns the files that may still show them."""
        if (person is None) == (before is None):
            raise ValueError("Give either a person or a time, as before=datetime(2027, 1, 1).")
        with self.database.transaction(write=True) as store:
            if before is None:
                tracklets = store.column("SELECT id FROM tracklets WHERE person = ?", store.resolved(person or 0))
            elif not (tracklets := forgetting.tracklets_before(store, seconds_of(before))):
                return []
            remaining = forgetting.erase(store, tracklets, self.folder)
        self.drop_embeddings()
        self.refresh()
        for path in remaining:
            log.warning("%s may still show them. Delete it yourself.", path)
        return remaining

    def drop_embeddings(self) -> None:
        """A subclass that holds embeddings in memory lets go of them here, once somebody is forgotten."""

    def export(self, destination: StrPath, *, overwrite: bool = False) -> Path:
        """Write the thumbnails and their label table into a folder, and return the table's path."""
        with self.database.transaction() as store:
            table = export(store, target := Path(destination).expanduser().resolve(), overwrite)
        with self.database.transaction(write=True) as store:
            store.note(f"export {fingerprint(os.fsencode(target))}", os.fsencode(target))
        return table

    def write(self, *, crops: bool = False, videos: bool = False) -> None:
        """Bring the text files and the page up to date; if asked, add the crops and videos that are missing."""
        if self.folder is None:
            raise ValueError("The site is held in memory. `save` writes it to a folder.")
        # As a writer, so that nobody is forgotten between reading them and writing their pictures.
        with self.database.transaction(write=True) as store:
            outputs.update(store, self.folder, crops=crops, videos=videos)

    def write_page(self, file: StrPath, *, overwrite: bool = False) -> None:
        with self.database.transaction() as store:
            outputs.write_site_page(store, file, overwrite=overwrite)

    @contextmanager
    def changing(self) -> Iterator[Store]:
        """A transaction, after which the folder's files are written anew."""
        with self.database.transaction(write=True) as store:
            yield store
        self.refresh()

    def refresh(self) -> None:
        """After a change, the last of what was forgotten goes, and the files of all but a large site are written."""
        with self.database.connection() as connection:
            forgetting.scrub(connection)
            (tracklets,) = connection.execute("SELECT count(*) FROM tracklets").fetchone()
        if self.folder is not None and tracklets <= WRITTEN_UP_TO:
            self.write()
        elif self.folder is not None:
            log.warning("The site is large, so %s and the text files wait for `reid-zoo people FOLDER write`.", PAGE)
