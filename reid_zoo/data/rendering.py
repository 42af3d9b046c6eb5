"""Walking figures, drawn together with their true joints and silhouettes."""

import colorsys
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from reid_zoo.data.body import ANKLE, EAR, ELBOW, EYE, HIP, KNEE, NOSE, SHOULDER, WRIST

HEIGHT, WIDTH = 128, 64
SUPERSAMPLING = 2

Colour = tuple[int, ...]


@dataclass(frozen=True)
class Body:
    """What a person keeps. Lengths are shares of the picture's height."""

    leg: float
    torso: float
    arm: float
    shoulders: float
    hips: float
    limb: float
    head: float
    stride: float  # radians
    skin: Colour
    hair: Colour
    long_hair: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        lengths = rng.uniform(
            (0.37, 0.23, 0.26, 0.065, 0.035, 0.024, 0.048, 0.25), (0.47, 0.31, 0.35, 0.11, 0.06, 0.038, 0.064, 0.45)
        )
        leg, torso, arm, shoulders, hips, limb, head, stride = lengths.tolist()
        skin = _colour(rng.uniform(0.05, 0.09), rng.uniform(0.25, 0.55), rng.uniform(0.35, 0.95))
        hair = _colour(rng.uniform(0.03, 0.13), rng.uniform(0.1, 0.7), rng.uniform(0.08, 0.6))
        return cls(leg, torso, arm, shoulders, hips, limb, head, stride, skin, hair, rng.random() < 0.4)


@dataclass(frozen=True)
class Outfit:
    top: Colour
    stripes: Colour | None
    bottom: Colour
    shoes: Colour
    long_sleeves: bool
    long_legs: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        top, stripes, bottom, shoes = (_colour(*rng.uniform((0, 0.1, 0.15), (1, 0.9, 0.95))) for _ in range(4))
        return cls(top, stripes if rng.random() < 0.35 else None, bottom, shoes, rng.random() < 0.5, rng.random() < 0.7)


@dataclass(frozen=True)
class Camera:
    wall: Colour
    floor: Colour
    gains: tuple[float, ...]
    blur: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        wall, floor = (_colour(*rng.uniform((0, 0, 0.4), (1, 0.2, 0.75))) for _ in range(2))
        return cls(wall, floor, tuple(rng.uniform(0.85, 1.1) * rng.uniform(0.93, 1.07, 3)), rng.uniform(0.2, 0.8))


class Frame(NamedTuple):
    image: Image.Image
    joints: np.ndarray  # (17, 2): x and y in pixels
    mask: np.ndarray  # (H, W): true on the person


class _Stroke(NamedTuple):
    """A line with round ends, from and to (x, y, depth)."""

    start: np.ndarray
    end: np.ndarray
    radius: float
    colour: Colour


def render(body: Body, outfit: Outfit, camera: Camera, yaw: float, phase: float, rng: np.random.Generator) -> Frame:
    """One crop. `yaw`: degrees, 0 facing the camera and 90 the picture's right. `phase`: of the gait, in radians."""
    joints = _skeleton(body, phase)
    cos, sin = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    scale = HEIGHT * rng.uniform(0.95, 1.02)
    # From (left, up, forward) of the body to (x, y, depth) of the picture.
    view = scale * np.array([[cos, 0, sin], [0, -1, 0], [sin, 0, -cos]])
    feet = np.array([WIDTH / 2 + rng.uniform(-3, 3), HEIGHT * rng.uniform(0.945, 0.965), 0])

    figure = Image.new("RGBA", (WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING))
    draw = ImageDraw.Draw(figure)
    for part in sorted(_parts(body, outfit, joints), key=lambda part: -(part[0].start @ view)[2]):
        for stroke in part:
            ends = [tuple((point @ view + feet)[:2] * SUPERSAMPLING) for point in (stroke.start, stroke.end)]
            radius = stroke.radius * scale * SUPERSAMPLING
            draw.line(ends, stroke.colour, round(2 * radius))
            for x, y in ends:
                draw.ellipse((x - radius, y - radius, x + radius, y + radius), stroke.colour)
    figure = figure.reduce(SUPERSAMPLING)
    mask = np.asarray(figure.getchannel("A")) > 127
    return Frame(_photographed(figure, camera, rng), (joints @ view + feet)[:, :2], mask)


def passers_by(count: int) -> list[Image.Image]:
    """Crops of so many people, each in another camera. They are the same every time."""
    rng = np.random.default_rng(0)
    looks = ((Body.random(rng), Outfit.random(rng), Camera.random(rng)) for _ in range(count))
    return [render(*look, rng.uniform(-180, 180), rng.uniform(0, 2 * np.pi), rng).image for look in looks]


def _skeleton(body: Body, phase: float) -> np.ndarray:
    """The 17 joints as (left, up, forward), from the ground between the feet."""

    def hanging(length: float, angle: float) -> np.ndarray:
        return length * np.array([0, -np.cos(angle), np.sin(angle)])

    joints = np.empty((17, 3))
    head = np.array([0, body.leg + body.torso + 1.6 * body.head, 0])
    joints[NOSE] = head + body.head * np.array([0, -0.2, 0.9])
    for side, left in enumerate((1, -1)):
        swing = left * body.stride * np.sin(phase)
        joints[EYE + side] = head + body.head * np.array([0.38 * left, 0.1, 0.8])
        joints[EAR + side] = head + body.head * np.array([0.9 * left, 0, 0])
        joints[SHOULDER + side] = left * body.shoulders, body.leg + body.torso, 0
        joints[ELBOW + side] = joints[SHOULDER + side] + hanging(0.53 * body.arm, -0.7 * swing) + (0.015 * left, 0, 0)
        joints[WRIST + side] = joints[ELBOW + side] + hanging(0.47 * body.arm, 0.3 - 0.7 * swing)
        joints[HIP + side] = left * body.hips, body.leg, 0
        joints[KNEE + side] = joints[HIP + side] + hanging(body.leg / 2, swing)
        joints[ANKLE + side] = joints[KNEE + side] + hanging(body.leg / 2, swing - 0.15 * (1 + left * np.cos(phase)))
    return joints


def _parts(body: Body, outfit: Outfit, joints: np.ndarray) -> list[list[_Stroke]]:
    """Groups of strokes. Each group is drawn whole, at the depth of its first point."""
    head = joints[EAR : EAR + 2].mean(axis=0)
    back_of_head = head + body.head * np.array([0, 0.2, -0.25])
    hair_end = back_of_head - (0, 1.5 * body.head * body.long_hair, 0)
    forearm = outfit.top if outfit.long_sleeves else body.skin
    shin = outfit.bottom if outfit.long_legs else body.skin
    trunk = [_Stroke(head, head - (0, 2 * body.head, 0), 0.45 * body.head, body.skin)]
    parts = [trunk, [_Stroke(back_of_head, hair_end, body.head, body.hair)]]
    for side in (0, 1):
        eye, shoulder, elbow, wrist, hip, knee, ankle = joints[np.array([EYE, *range(SHOULDER, 17, 2)]) + side]
        trunk += [
            _Stroke(knee, ankle, body.limb, shin),
            _Stroke(hip, knee, 1.35 * body.limb, outfit.bottom),
            _Stroke(ankle, ankle + np.array([0, -0.005, 0.045]), 0.9 * body.limb, outfit.shoes),
        ]
        arm = [_Stroke(elbow, wrist, 0.72 * body.limb, forearm), _Stroke(shoulder, elbow, 0.9 * body.limb, outfit.top)]
        parts += [[*arm, _Stroke(wrist, wrist, 0.75 * body.limb, body.skin)], [_Stroke(eye, eye, 0.007, (30, 25, 25))]]
    for band, share in enumerate(np.linspace(0.12, 0.9, 9)):
        left, right = (1 - share) * joints[HIP : HIP + 2] + share * joints[SHOULDER : SHOULDER + 2] * (0.6, 1, 1)
        trunk.append(_Stroke(left, right, 1.6 * body.limb, outfit.stripes or outfit.top if band % 2 else outfit.top))
    trunk.append(_Stroke(head, head, 0.92 * body.head, body.skin))
    return parts


def _photographed(figure: Image.Image, camera: Camera, rng: np.random.Generator) -> Image.Image:
    scene = Image.new("RGB", figure.size, camera.wall)
    draw = ImageDraw.Draw(scene)
    for x, y, shade in rng.uniform((-20, -20, 0.7), (WIDTH, HEIGHT / 2, 1.25), (3, 3)):
        draw.rectangle((x, y, x + 24, y + 48), tuple(int(shade * channel) for channel in camera.wall))
    draw.rectangle((0, HEIGHT * rng.uniform(0.5, 0.7), WIDTH, HEIGHT), camera.floor)
    scene.paste(figure, mask=figure)
    pixels = np.asarray(scene.filter(ImageFilter.GaussianBlur(camera.blur))) * camera.gains
    return Image.fromarray((pixels + rng.normal(0, 2.5, pixels.shape)).clip(0, 255).astype(np.uint8))


def _colour(hue: float, saturation: float, value: float) -> Colour:
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, value))
