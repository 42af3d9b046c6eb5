"""Rendered footage, and a quick stand-in for a network, for the tests of tracking."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch

import reid_zoo
from reid_zoo.data.scene import Walk, film, scene
from reid_zoo.io.detections import Detections


class Hues(torch.nn.Module):
    """A quick stand-in for a network: the colours of a rendered person's top and trousers."""

    def forward(self, pixels):
        colours = torch.cat([pixels[:, :, 9:13, 7:9].mean(dim=(2, 3)), pixels[:, :, 17:19, 7:9].mean(dim=(2, 3))], 1)
        waves = torch.randn(6, 256, generator=torch.Generator().manual_seed(0))
        return torch.cat([(1.2 * colours @ waves).cos(), (1.2 * colours @ waves).sin()], dim=1)


def filmed(name, walks, seconds, rate=5, camera=0):
    Path(name).parent.mkdir(exist_ok=True)
    return name, film(Path(name), walks, (np.arange(round(seconds * rate)) / rate).tolist(), camera)


def tracked(model, *footage, **options):
    return reid_zoo.track([video for video, _ in footage], [boxes for _, boxes in footage], model, **options)


def route(found):
    return [(visit.person, visit.camera) for visit in sorted(found.visits, key=lambda v: (v.camera, v.start))]


def encoded(name, frames, times=None, codec="h264", turn=0, pixels="yuv420p", **options):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, options=options, time_base=Fraction(1, 30_000))
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], pixels
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = (
                round(30_000 * (number / 5 if times is None else times[number])),
                Fraction(1, 30_000),
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if turn:  # the matrix of the track's header, as a phone writes it
        content = bytearray(Path(name).read_bytes())
        cos, sin = round(np.cos(np.radians(turn))), round(np.sin(np.radians(turn)))
        start = content.rindex(b"tkhd") + 44
        content[start : start + 20] = (np.array([cos, -sin, 0, sin, cos]) * 2**16).astype(">i4").tobytes()
        Path(name).write_bytes(content)
    return name


def painted(count):
    """Each frame's shade is its number."""
    return [np.full((32, 48, 3), 4 * number, np.uint8) for number in range(1, count + 1)]


def person_crop(person, camera=0):
    return next(scene([Walk(person, 0, 3, 100, 100)], [0.5], camera))[0][50:178, 100:164].copy()


def boxed(rows):
    """From the rows of `scene`."""
    return Detections.of(np.c_[rows[:, 1:3], rows[:, 1:3] + rows[:, 3:5]])


def quick_model():
    model = reid_zoo.wrap(Hues(), (32, 16))
    model.threshold, model.record.calibration = 1.1, {"slope": 0.1}
    return model
