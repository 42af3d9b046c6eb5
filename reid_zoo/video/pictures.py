"""Outputs that take a second pass over a video: crops, and a copy with the boxes drawn in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from reid_zoo.adaptation.site import FRAMES_A_TRACK
from reid_zoo.extras import optional
from reid_zoo.io.boxes import crops_in
from reid_zoo.video.following import Track
from reid_zoo.video.reading import Footage

TICK = Fraction(1, 90_000)


def colour_of(person: int) -> str:
    """Successive numbers lie far apart on the colour wheel."""
    return f"hsl({round(person * 137.5) % 360}, 60%, 38%)"


def write_crops(folder: Path, footage: Footage, tracks: Sequence[Track]) -> None:
    """A few frames of each short track, as <track>/<frame>.jpg."""
    wanted = defaultdict(list)
    for number, track in enumerate(tracks, 1):
        for step in np.unique(np.linspace(0, len(track.times) - 1, FRAMES_A_TRACK).round().astype(int)):
            wanted[int(footage.times.searchsorted(track.times[step])) + 1].append((number, track.boxes[step]))
    for frame, pixels in footage.frames(wanted):
        for number, box in wanted[frame]:
            (folder / str(number)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(crops_in(pixels, box[None], "rgb")[0]).save(folder / f"{number}/{frame:06}.jpg", quality=95)


def write_annotated(file: Path, footage: Footage, rows: np.ndarray, names: Mapping[int, str]) -> None:
    av, stream = optional("av", "video"), None
    with av.open(f"file:{file}", "w", format="mp4") as container:
        for number, pixels in footage.frames(range(1, len(footage.times) + 1)):
            if stream is None:
                stream = container.add_stream("h264", options={"preset": "veryfast"}, time_base=TICK)
                codec = stream.codec_context
                codec.height, codec.width = (side - side % 2 for side in pixels.shape[:2])  # H.264 needs even sides
                font = ImageFont.load_default(max(12, codec.height // 40))
            draw = ImageDraw.Draw(image := Image.fromarray(pixels))
            for _, person, left, top, width, height in rows[slice(*rows[:, 0].searchsorted([number, number + 1]))]:
                colour, label = colour_of(int(person)), names.get(int(person), f"{person:.0f}")
                draw.rectangle((left, top, left + width, top + height), outline=colour, width=2)
                draw.text((left + 4, max(0, top) + 2), label, "white", font, stroke_width=2, stroke_fill=colour)
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(footage.times[number - 1] / TICK), TICK
            container.mux(stream.encode(frame))
        if stream is not None:
            container.mux(stream.encode())
