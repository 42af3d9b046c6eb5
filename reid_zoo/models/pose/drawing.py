"""A body drawn over its crop."""

from PIL import Image, ImageDraw

from reid_zoo.data.body import BONES, Body
from reid_zoo.io.images import OneImage, Size, read_image

LEFT, RIGHT, MIDDLE = "#ff8c00", "#00bfff", "#ffffff"
SHOWN_CONFIDENCE = 0.2


def draw_body(image: OneImage, body: Body, size: Size = (192, 96)) -> Image.Image:
    """The one body of `Pose.bodies` on its crop: background dimmed, the left side orange, the right blue."""
    crop = read_image(image).resize(size[::-1], Image.Resampling.BILINEAR)
    light = Image.fromarray((100 + 155 * body.mask_at(size)[0].nan_to_num(1)).byte().numpy())
    picture = Image.composite(crop, Image.new("RGB", crop.size), light)
    draw = ImageDraw.Draw(picture)
    points = [((x + 1) / 2 * crop.width, (y + 1) / 2 * crop.height) for x, y in body.joints[0].tolist()]
    for start, end in BONES:
        if body.confidence[0, [start, end]].min() > SHOWN_CONFIDENCE:
            draw.line([points[start], points[end]], (RIGHT, MIDDLE, LEFT)[start % 2 + end % 2], width=2)
    if body.yaw.isfinite():
        draw.text((2, 1), f"{body.yaw.item():.0f}°", MIDDLE)
    return picture
