"""`make demo`: search rendered people with the default model, and follow some through three rendered cameras."""

import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np

import reid_zoo
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.rendering import WIDTH
from reid_zoo.data.scene import SIZE, Walk, film
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.reports.page import is_page
from reid_zoo.reports.results import query_tile, write_results

PAGE, TRACKS_PAGE = "demo.html", "demo-tracks.html"
CAMERAS, WALKERS, SECONDS, RATE = ("door", "hall", "yard"), 6, 36, 5
SHOWN_QUERIES, SHOWN_RANKS = 4, 8


def main() -> None:
    for page in map(Path, (PAGE, TRACKS_PAGE)):
        if page.exists() and not is_page(page):
            raise SystemExit(f"{page} is not a page of reid_zoo, so it is not overwritten. Move it away.")
    model = reid_zoo.load()
    search(model)
    track(model)


def search(model: ReIDModel) -> None:
    # The default model has never seen anybody change clothes, so each person keeps their first outfit.
    protocol = Synthetic().test_protocols()[0]
    queries = [sample for sample in protocol.query if sample.outfit == "0" and sample.camera == "0"]
    known = [sample for sample in protocol.gallery if sample.outfit == "0" and sample.camera != "0"]

    gallery = reid_zoo.Gallery(model)
    gallery.add([sample.person for sample in known], [sample.path for sample in known], progress=True)
    paths = [sample.path for sample in queries]
    results = gallery.search(paths, SHOWN_RANKS)

    print(f"{gallery.model.record.name} looks for {len(queries)} rendered people among {len(known)} other crops.\n")
    for query, matches in zip(queries[:SHOWN_QUERIES], results, strict=False):
        marks = (f"{match.name}{'*' if match.name == query.person else ' '}" for match in matches)
        print(f"  person {query.person} -> {' '.join(marks)}")
    right = sum(matches[0].name == query.person for query, matches in zip(queries, results, strict=True))
    print(f"\n* is the right person. Over all queries, rank-1 is {right / len(queries):.0%}.")
    write_results(PAGE, gallery, list(map(query_tile, paths)), results, overwrite=True)
    print(f"Open {PAGE} to see the ranked crops.")


def track(model: ReIDModel) -> None:
    rng = np.random.default_rng(0)
    walks: dict[str, list[Walk]] = {camera: [] for camera in CAMERAS}
    for person in range(WALKERS):
        start = 2.5 * person
        for camera in rng.permutation(CAMERAS)[: rng.integers(2, 4)]:
            origin, goal = rng.permutation([0, SIZE[0] - WIDTH])
            walks[camera].append(Walk(person, start, start + 5, origin, goal, top=30 + 8 * person))
            start += rng.uniform(6, 8)
    with tempfile.TemporaryDirectory() as folder:
        videos, times = [Path(folder, f"{camera}.mp4") for camera in CAMERAS], np.arange(SECONDS * RATE) / RATE
        for number, video in enumerate(videos):
            film(video, walks[video.stem], times.tolist(), number)
        found = reid_zoo.track(videos, model=model, progress=True)
    print(f"\nIn three rendered videos of {WALKERS} people and {sum(map(len, walks.values()))} walks, it finds:\n")
    for person, visits in groupby(found.visits, lambda visit: visit.person):
        route = (f"{v.camera} {v.start:.0f}-{v.end:.0f} s" for v in sorted(visits, key=lambda visit: visit.start))
        print(f"  person {person}: {', '.join(route)}")
    found.write_page(TRACKS_PAGE, overwrite=True)
    print(f"\nOpen {TRACKS_PAGE} to see the timeline.")


if __name__ == "__main__":
    main()
