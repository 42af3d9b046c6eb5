"""What differs between the supported versions of PyAV."""

from pathlib import Path

import av
import numpy as np
import pytest

from reid_zoo.data.scene import SIZE, Walk, film
from reid_zoo.io.footage import open_footage
from reid_zoo.reports.annotating import write_annotated

pytestmark = pytest.mark.filterwarnings("error")


def shapes(file):
    return [frame.pixels.shape for frame in open_footage(file).frames()]


def test_videos_are_written_and_read_without_deprecated_calls():
    film(Path("a.mp4"), [Walk(0, 0, 1)], [0, 0.2, 0.4])
    write_annotated(Path("b.mp4"), open_footage("a.mp4"), np.array([[1, 1, 0, 50, 64, 128]]), {})
    assert shapes("b.mp4") == [(SIZE[1], SIZE[0], 3)] * 3


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_metadata_need_not_be_utf8(name):
    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", 5, width=48, height=32)
        container.metadata["title"] = stream.metadata["title"] = "Entree"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 48, 3), np.uint8), format="rgb24")))
        container.mux(stream.encode())
    content = Path(name).read_bytes()
    assert b"Entree" in content
    Path(name).write_bytes(content.replace(b"Entree", "Entrée".encode("latin-1")))
    assert shapes(name) == [(32, 48, 3)]
