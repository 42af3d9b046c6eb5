"""Rendered people who walk past rendered cameras, as video."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from reid_zoo.data.rendering import HEIGHT, WIDTH, Body, Camera, Outfit, render
from reid_zoo.extras import optional

SIZE = (480, 200)
PHASES, STRIDES_A_SECOND = 6, 1


class Walk(NamedTuple):
    """A walk in a straight line. Times are seconds, and places are the left edge of the person's box."""

    person: int
    start: float
    end: float
    origin: float = 0
    goal: float = SIZE[0] - WIDTH
    top: int = 50


def scene(walks: Sequence[Walk], times: Iterable[float], camera: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each time, the RGB frame and rows (N, 5) of person, left, top, width and height."""
    look = _camera(camera)
    background = Image.new("RGB", SIZE, look.wall)
    background.paste(look.floor, (0, SIZE[1] * 2 // 3, *SIZE))
    for time in times:
        frame, rows = background.copy(), []
        for person, start, end, origin, goal, top in sorted(walks, key=lambda walk: walk.top):
            if start <= time < end:
                left = round(origin + (goal - origin) * (time - start) / (end - start))
                figure, mask = _figure(person, camera, goal >= origin, int(time * STRIDES_A_SECOND * PHASES) % PHASES)
                frame.paste(figure, (left, top), mask)
                rows.append((person, left, top, WIDTH, HEIGHT))
        yield np.asarray(frame), np.array(rows, int).reshape(-1, 5)


def film(file: Path, walks: Sequence[Walk], times: Sequence[float], camera: int = 0) -> Path:
    """Write the scene as a video, and beside it the true boxes as detections. Returns the file of those."""
    av, lines = optional("av", "video"), []
    with av.open(str(file), "w") as container:
        stream = container.add_stream("h264", options={"preset": "veryfast"}, time_base=Fraction(1, 90_000))
        stream.codec_context.width, stream.codec_context.height = SIZE
        for number, (pixels, rows) in enumerate(scene(walks, times, camera), 1):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(90_000 * times[number - 1]), Fraction(1, 90_000)
            container.mux(stream.encode(frame))
            lines += [f"{number},-1,{left + 1},{top + 1},{width},{height},1\n" for _, left, top, width, height in rows]
        container.mux(stream.encode())
    file.with_suffix(".txt").write_text("".join(lines))
    return file.with_suffix(".txt")


def _camera(number: int) -> Camera:
    return Camera.random(np.random.default_rng([2, number]))


@cache
def _figure(person: int, camera: int, rightwards: bool, phase: int) -> tuple[Image.Image, Image.Image]:
    rng = np.random.default_rng([3, person])
    body, outfit = Body.random(rng), Outfit.random(rng)
    drawn = render(body, outfit, _camera(camera), 55 if rightwards else -55, 2 * np.pi * phase / PHASES, rng)
    return drawn.image, Image.fromarray(drawn.mask)
