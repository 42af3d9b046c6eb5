"""Each command for sites from its start, and the same call in a running program, on a short and a long video.

python -m benchmarks.speed.site_commands [MODEL]

The model must have a text map. The short video is TUD-Campus, 71 frames of 640 x 480. The long one is MOT16-11,
900 frames of 1080p from a moving camera. Both are folders of JPEG files.
"""

import contextlib
import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import reid_zoo
from benchmarks.speed.timing import process, row, seconds
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

SEQUENCES = Path(os.environ["REID_ZOO_DATA"], "mot")
VIDEOS = ("TUD-Campus", "TUD-Stadtmitte"), ("MOT16-11", "MOT16-09")  # the second is appended
TEXT = "a person in a red jacket"


def steps(site, video, second, photo, model):
    """Each command's words, and its call."""
    return [
        (["track", f"a={video}", "-o", "site", "-m", model], partial(site.add, {"a": video})),
        (["track", f"b={second}", "-o", "site", "--append"], partial(site.add, {"b": second})),
        (["search", photo, "site", "-o", "photo.html"], partial(site.search, photo)),
        (["search", "--text", TEXT, "site", "-o", "text.html"], partial(site.search, text=TEXT)),
        (["people", "site"], lambda: site.visits),
        (["people", "site", "merge", 1, 2], partial(site.merge, 1, 2)),
        (["people", "site", "export", "labels"], partial(site.export, "labels-too")),
        (["people", "site", "rebuild", model], partial(site.rebuild, model)),
        (["people", "site", "forget", 1], partial(site.forget, 1)),
    ]


def main(name=DEFAULT_MODEL):
    model = reid_zoo.load(name)
    model.embed_text(TEXT)
    row("Video", "Command", "From its start", "In Python")
    for video, second in ((SEQUENCES / own for own in pair) for pair in VIDEOS):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for words, call in steps(reid_zoo.Site("site-too", model), video, second, min(video.glob("img1/*")), name):
                title = " ".join(
                    word for word in map(str, words) if re.fullmatch(r"(--)?[a-z]+", word) and word != "site"
                )
                row(video.name, title, f"{process('-m', 'reid_zoo', *words)[0]:.2f} s", f"{seconds(call):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
