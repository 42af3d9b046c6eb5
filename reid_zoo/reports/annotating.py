"""A copy of a video with its people's boxes drawn in."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from reid_zoo.extras import optional
from reid_zoo.io.frames import Footage
from reid_zoo.reports.people import colour_of

FONT = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))  # Pillow's own has little more than ASCII
TICK = Fraction(1, 1000)
LONGEST_PAUSE = 10 * 24 * 3600  # seconds; MP4 counts a frame's ticks in 32 bits


def labels_for(names: Mapping[int, str]) -> dict[int, str]:
    """The names that the font has all the letters for."""
    font = FT2Font(FONT)
    return {person: name for person, name in names.items() if all(font.get_char_index(ord(letter)) for letter in name)}


def write_annotated(file: Path, footage: Footage, rows: np.ndarray, names: Mapping[int, str]) -> None:
    """`rows` are sorted, and begin with frame, person, left, top, width and height."""
    av, stream, labels = optional("av", "video"), None, labels_for(names)
    steps = np.diff(np.round(footage.times / float(TICK)), prepend=-1).clip(1, LONGEST_PAUSE / float(TICK))
    ticks = steps.cumsum().astype(int) - 1
    with av.open(f"file:{file}", "w", format="mp4") as container:
        for shown in footage.frames():
            if stream is None:
                # Without B-frames, whose offsets would overflow at a long pause.
                stream = container.add_stream("h264", options={"preset": "veryfast", "bf": "0"}, time_base=TICK)
                codec = stream.codec_context
                codec.height, codec.width = (
                    side - side % 2 for side in shown.pixels.shape[:2]
                )  # H.264 needs even sides
                codec.sample_aspect_ratio = Fraction(shown.aspect(footage.pixel_aspect)).limit_denominator(1000)
                font = ImageFont.truetype(FONT, max(12, codec.height // 40))
            draw = ImageDraw.Draw(image := Image.fromarray(shown.pixels))
            for _, person, left, top, width, height in rows[
                slice(*rows[:, 0].searchsorted([shown.number, shown.number + 1])), :6
            ]:
                colour, label = colour_of(int(person)), labels.get(int(person), f"{person:.0f}")
                draw.rectangle((left, top, left + width, top + height), outline=colour, width=2)
                draw.text((left + 4, max(0, top) + 2), label, "white", font, stroke_width=2, stroke_fill=colour)
            frame = av.VideoFrame.from_image(image).reformat(codec.width, codec.height, "yuv420p", threads=1)
            frame.pts, frame.time_base = int(ticks[shown.number - 1]), TICK
            container.mux(stream.encode(frame))
        if stream is not None:
            container.mux(stream.encode())
