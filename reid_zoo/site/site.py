"""A site: the people whom some cameras have seen."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from reid_zoo.evaluation.calibration import FALSE_ACCEPTS
from reid_zoo.files import StrPath
from reid_zoo.io.batches import Images, as_list
from reid_zoo.io.footage import open_footage
from reid_zoo.io.images import Colour, OneImage
from reid_zoo.matching.rule import Rule
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.config import identity_of
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.search.gallery import Gallery
from reid_zoo.site import models, outputs
from reid_zoo.site.adding import RECENT, add_tracklets, empty_result_message
from reid_zoo.site.folder import result_folder, stems_of
from reid_zoo.site.index import TrackletIndex
from reid_zoo.site.jobs import Settings, recordings_of
from reid_zoo.site.naming import mean_embedding, name_people
from reid_zoo.site.records import Records
from reid_zoo.site.searching import Hit, hits_for
from reid_zoo.site.sources import Source, Sources, Starts, fingerprint_of, new_among, sources_of
from reid_zoo.site.store import Database, Store
from reid_zoo.storage import site_file
from reid_zoo.tracking.detection_cache import hashed
from reid_zoo.tracking.detectors import DetectorLike
from reid_zoo.tracking.loop import embed_crops, rule_for
from reid_zoo.tracking.photos import people_in_pictures
from reid_zoo.zoo.loading import reid_model

log = logging.getLogger(__name__)


class Site(Records):
    """Tracklets and the people whom they form. People are numbered from 1, alike in all cameras and for good.

    Args:
        folder: Where it is kept; a new one is started there if there is none. Without a folder, it is held in memory.
        model: For a new site, by default the zoo's default. One that exists finds its own.
    """

    def __init__(self, folder: StrPath | None = None, model: ZooModel | StrPath | None = None) -> None:
        self._model = None if model is None else reid_model(model)
        self._identity: str | None = None
        super().__init__(folder)
        self.index = TrackletIndex()
        with self.database.transaction() as store:
            self._require_model(store)

    @property
    def model(self) -> ReIDModel:
        if self._model is None:
            with self.database.transaction() as store:
                self._model = models.model_of(store, self) if store.about("model") else reid_model(None)
        return self._model

    def add(
        self,
        videos: Sources,
        detections: Sources | None = None,
        start: Starts | None = None,
        executor: Executor | None = None,
        *,
        detector: DetectorLike | None = None,
        fps: float = 5,
        frame_rate: float | None = None,
        min_score: float | None = None,
        gallery: Gallery | None = None,
        progress: bool = False,
    ) -> Self:
        """Track new footage, and link its people to those who are known. A file that was added before is left out.

        Args:
            videos: Files or folders of frames: by camera, each with one or a list; or a list, to name cameras by file.
            detections: MOTChallenge files, by the same cameras or as a list. Without them, the detector runs.
            start: The clock time of the first frame: one for all cameras, or by camera or video. A camera's further
                files go on where the one before ends, unless they have their own.
            executor: Tracks the videos side by side, wherever it runs its jobs.
            detector: A detector of the zoo, an object-detection model of the Hub, or a function from RGB to boxes.
            fps: How many frames a second are looked at. Boxes in between are interpolated.
            frame_rate: Of folders of frames; by default that of their seqinfo.ini, or 25.
            min_score: The lowest score of a box that counts.
            gallery: Known people, whose names those who are found may get.
        """
        settings = Settings(self.model, detector, fps, frame_rate, min_score, progress)
        return self.add_sources(sources_of(videos, detections, start), settings, executor, gallery)

    def add_sources(
        self, sources: Sequence[Source], settings: Settings, executor: Executor | None, gallery: Gallery | None
    ) -> Self:
        """As `add`, once each video has its camera, detections and start."""
        if not (0 < settings.fps < np.inf and (settings.frame_rate is None or 0 < settings.frame_rate < np.inf)):
            raise ValueError("fps and frame_rate must be above 0.")
        rule, footage = rule_for(self.model), [open_footage(source.video, settings.frame_rate) for source in sources]
        if gallery is not None and identity_of(gallery.model) != identity_of(self.model):
            raise ValueError(f"The gallery was built with {gallery.model.title}, so track with that, or `rebuild` it.")
        origins = [{"source": os.fsencode(own.path.resolve()), "fingerprint": fingerprint_of(own)} for own in footage]
        with self.database.transaction() as store:
            stems_of({*store.cameras(), *(source.camera for source in sources)})
            new = new_among(store, sources, origins)
        recordings = dict(
            zip(new, recordings_of([(sources[n], footage[n]) for n in new], settings, executor), strict=True)
        )
        with self.changing() as store:
            by_id, still_new = {}, new_among(store, [sources[n] for n in new], [origins[n] for n in new])
            for n in (new[place] for place in still_new):  # another process may have added them meanwhile
                about = {"stamp": hashed(footage[n].stamp()), "frame_rate": settings.frame_rate, **origins[n]}
                by_id[store.add_recording(recordings[n], sources[n].start, **about)] = recordings[n]
            people = set(add_tracklets(store, self.index, rule, by_id).values())
            if gallery is not None:
                name_people(store, people, gallery)
        if by_id and not people:
            log.warning("%s", empty_result_message(by_id.values()))
        return self

    def search(
        self,
        query: Images | None = None,
        k: int = 10,
        *,
        text: str | Sequence[str] | None = None,
        person: int | None = None,
        color: Colour = "rgb",
        camera: str | None = None,
        false_accepts: float = FALSE_ACCEPTS,
    ) -> list[list[Hit]]:
        """For each person in the query, the `k` nearest people of the site, nearest first, whether accepted or not.

        Args:
            query: Crops or whole photos, as `embed` takes them. The people in a photo come from left to right.
            text: Instead, a description of clothes and carried things, or several. Text only ranks, and never accepts.
            person: Instead, one of the site, to find whom they are most like.
            camera: Where the query was taken, for an adapted model.
            false_accepts: The share of strangers that may be accepted as anybody.
        """
        if sum(given is not None for given in (query, text, person)) != 1 or k < 1:
            raise ValueError("Give either a query, a text or a person, and a k of at least 1.")
        if query is not None:
            sought = people_in_pictures(as_list(query, color), self.model.pixel_mean.device)
            return self.search_crops([one.image for one in sought], k, camera, false_accepts)
        if text is not None:
            return self._hits([(row, None) for row in self.model.embed_text(text).numpy()], k)
        with self.database.transaction() as store:
            mean = mean_embedding(store.latest_tracklets([person := store.resolved(person or 0)], RECENT))
        return self._hits([(mean, Rule.of(self.model, false_accepts, True))], k, person)

    def search_crops(
        self, crops: Sequence[OneImage], k: int, camera: str | None, false_accepts: float
    ) -> list[list[Hit]]:
        """As `search`, where each image is known to be one person's crop."""
        rule = Rule.of(self.model, false_accepts, camera is not None)
        embedded = embed_crops(self.model.for_camera(camera), crops)
        return self._hits([(crop.embedding, None if crop.shows_nobody else rule) for crop in embedded], k)

    def _hits(
        self, queries: Sequence[tuple[np.ndarray, Rule | None]], k: int, besides: int | None = None
    ) -> list[list[Hit]]:
        with self.database.transaction() as store:
            self._require_model(store)
            return [hits_for(store, self.index, embedding, k, rule, besides) for embedding, rule in queries]

    def drop_embeddings(self) -> None:
        self.index = TrackletIndex()

    def rebuild(self, model: ZooModel | StrPath) -> None:
        """Move to another model, which embeds the thumbnails. People, numbers and corrections stay as they are."""
        rule_for(network := reid_model(model))
        with self.database.transaction(write=True) as store:
            models.embed_again(store, network)
            if self.folder is not None:
                models.note_model(store, network)
            store.note("generation", store.about("generation", 0) + 1)
        self._model, self._identity = network, None

    def save(self, folder: StrPath, *, crops: bool = False, videos: bool = False, overwrite: bool = False) -> Path:
        """Write a copy that `Site` opens, with its text files and page; if asked, with crops and annotated videos.

        What is new is private to its owner. `overwrite` replaces an earlier result, and never a file of yours.
        """
        if (folder := Path(folder).expanduser()).resolve() != self.folder:
            with (
                self.database.transaction() as store,
                result_folder(folder, store.cameras(), crops=crops, videos=videos, overwrite=overwrite) as draft,
            ):
                site_file.copy(store.connection, draft / site_file.NAME)
                if self.folder is None:
                    with Database(draft / site_file.NAME).transaction(write=True) as copy:
                        models.note_model(copy, self.model)
                outputs.write_reports(store, draft)
        if crops or videos or folder.resolve() == self.folder:  # only now, when the result is safe
            Site(folder).write(crops=crops, videos=videos)
        return folder

    @contextmanager
    def changing(self, *, write: bool = True) -> Iterator[Store]:
        """A transaction, after which the folder's files are written anew, unless not to `write`."""
        with self.database.transaction(write=True) as store:
            if self._model is not None and self.folder is not None:
                self._require_model(store)
                if store.about("model") is None:
                    models.note_model(store, self._model)
            yield store
        if write:
            self.refresh()

    def _require_model(self, store: Store) -> None:
        """Another process may have moved the site to another."""
        if self._model is not None and (stored := store.about("model")):
            self._identity = self._identity or identity_of(self._model)
            if stored != self._identity:
                raise ValueError(
                    f"{self} was made with other weights ({store.about('model_name')}), whose embeddings differ. "
                    "Leave out the model, or move the site to it with `rebuild`."
                )


def track(
    videos: Sources,
    detections: Sources | None = None,
    model: ReIDModel | StrPath | None = None,
    *,
    start: Starts | None = None,
    executor: Executor | None = None,
    detector: DetectorLike | None = None,
    fps: float = 5,
    frame_rate: float | None = None,
    min_score: float | None = None,
    gallery: Gallery | None = None,
    progress: bool = False,
) -> Site:
    """Who went where, and when, as a `Site` in memory. The cameras need not overlap or share a clock.

    `model` is by default the gallery's, or else the zoo's default. `Site.add` explains the other arguments.
    """
    sources = sources_of(videos, detections, start)
    site = Site(model=gallery.model if model is None and gallery is not None else model)
    settings = Settings(site.model, detector, fps, frame_rate, min_score, progress)
    return site.add_sources(sources, settings, executor, gallery)
