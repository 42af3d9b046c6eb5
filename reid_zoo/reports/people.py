"""The page of a site: who was where, and when."""

import base64
import io
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from PIL import Image

from reid_zoo.files import StrPath
from reid_zoo.reports.page import write_page

USUAL_BAR, WIDEST = 50, 100_000  # pixels
MOST_BARS = 2000  # in a camera's timeline, beyond which it shows counts
CROWDED, SMALL = 1000, (40, 80)  # people, from which each gets one picture of this size
SHOWN_CROPS, SHOWN_VISITS, SHOWN_TRACKLETS = 4, 30, 100
PERIODS = (10, 30, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 28 * 86400, 364 * 86400)  # seconds
MOST_PERIODS = 32
EPOCH = datetime(2001, 1, 1)  # a Monday, so that periods begin at midnight and with the week


class Seen(NamedTuple):
    """A visit or a tracklet."""

    number: int
    camera: str
    start: Any  # a datetime, or seconds
    end: Any


def colour_of(person: int) -> str:
    """Successive numbers lie far apart on the colour wheel."""
    return f"hsl({round(person * 137.5) % 360}, 60%, 38%)"


def clock(time: float | datetime) -> str:
    if isinstance(time, datetime):
        return time.strftime("%Y-%m-%d %H:%M:%S")
    minutes, rest = divmod(int(time), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def when(seen: Any) -> str:
    """A visit or a tracklet in words: its camera, start and end."""
    start, end = clock(seen.start), clock(seen.end)
    return f"{seen.camera} {start}–{end.removeprefix(start[:11]) if isinstance(seen.start, datetime) else end}"  # noqa: RUF001


def write_people(
    file: StrPath,
    spans: Sequence[Seen],
    visits: Sequence[Seen],
    tracklets: Mapping[int, Sequence[Seen]],
    names: Mapping[int, str],
    portraits: Callable[[int, int], Sequence[tuple[str, bytes]]],
    videos: Mapping[str, Sequence[str]],
    overwrite: bool = False,
) -> None:
    """`spans` are of each camera's footage. `portraits` gives the camera and JPEG of so many of a person's crops."""
    cameras = list(dict.fromkeys(span.camera for span in spans))
    by_person = defaultdict(list)
    by_line = defaultdict(list)
    for visit in visits:
        by_person[visit.number].append(visit)
        by_line[visit.camera, _is_clocked(visit)].append(visit)
    periods, crowded = Periods(spans), len(by_person) > CROWDED
    marks = {n: {(cameras.index(v.camera), p) for v in own for p in periods.of(v)} for n, own in by_person.items()}
    people = [
        {
            "number": person,
            "visits": own,
            "tracklets": tracklets[person],
            "crops": [(c, _inline(jpeg, crowded)) for c, jpeg in portraits(person, 1 if crowded else SHOWN_CROPS)],
            "classes": " ".join(sorted({word for c, p in marks[person] for word in (f"c{c}", f"t{p}", f"c{c}t{p}")})),
        }
        for person, own in sorted(by_person.items())
    ]
    write_page(
        file,
        "people.html",
        overwrite=overwrite,
        title=f"{len(people)} {'person' if len(people) == 1 else 'people'} in {', '.join(cameras) or 'no camera yet'}",
        timelines=[_timeline(span, by_line[span.camera, _is_clocked(span)]) for span in spans],
        cameras=cameras,
        pairs=(pairs := sorted(set().union(*marks.values()))),
        periods={period: periods.label(period) for period in sorted({period for _, period in pairs})},
        people=people,
        names=names,
        videos=videos,
        limits={"visits": 3 if crowded else SHOWN_VISITS, "tracklets": 5 if crowded else SHOWN_TRACKLETS},
        colour=colour_of,
        clock=clock,
        when=when,
    )


class Periods:
    """The stretches of time by which the page is filtered. Those by the clock have odd numbers."""

    def __init__(self, spans: Sequence[Seen]) -> None:
        self.lengths = {}
        for clocked in (False, True):
            times = [_seconds(time) for span in spans if _is_clocked(span) == clocked for time in span[2:]] or [0]
            self.lengths[clocked] = next(
                (p for p in PERIODS if max(times) - min(times) <= p * MOST_PERIODS), PERIODS[-1]
            )

    def of(self, visit: Seen) -> range:
        first, last = (2 * math.floor(_seconds(time) / self.lengths[_is_clocked(visit)]) for time in visit[2:])
        return range(first + _is_clocked(visit), last + 2, 2)

    def label(self, period: int) -> str:
        ends = [(period // 2 + end) * self.lengths[bool(period % 2)] for end in (0, 1)]
        return when(Seen(0, "", *(EPOCH + timedelta(seconds=end) if period % 2 else end for end in ends))).strip()


def _timeline(span: Seen, visits: list[Seen]) -> dict[str, Any]:
    """Each visit goes into the first lane that is free. Places are shares of the span."""
    origin, length = _seconds(span.start), max(_seconds(span.end) - _seconds(span.start), 1e-3)
    places = sorted(((_seconds(v.start) - origin) / length, (_seconds(v.end) - origin) / length, v) for v in visits)
    bars, free_from, counts, width = [], list[float](), Counter[int](), 0
    if len(places) > MOST_BARS:
        counts.update(min(99, int(100 * start)) for start, _, _ in places)
    else:
        for start, end, visit in places:
            lane = next((n for n, time in enumerate(free_from) if time < start), len(free_from))
            free_from[lane : lane + 1] = [end]
            bars.append((visit, lane, 100 * start, 100 * (end - start)))
        usual = sorted(end - start for start, end, _ in places)[len(places) // 2] if places else 1
        width = round(min(WIDEST, USUAL_BAR / max(usual, 1e-9)))  # at least; a long video scrolls
    ticks = [span.start + (span.end - span.start) * n / (4 + width // 300) for n in range(5 + width // 300)]
    lanes = 3 if counts else max(1, len(free_from))
    return {"camera": span.camera, "width": width, "lanes": lanes, "bars": bars, "counts": counts, "ticks": ticks}


def _is_clocked(seen: Seen) -> bool:
    return isinstance(seen.start, datetime)


def _seconds(time: float | datetime) -> float:
    return (time - EPOCH).total_seconds() if isinstance(time, datetime) else time


def _inline(jpeg: bytes, small: bool) -> str:
    if small:
        (image := Image.open(io.BytesIO(jpeg))).thumbnail(SMALL)
        image.save(encoded := io.BytesIO(), "jpeg", quality=70, optimize=True)
        jpeg = encoded.getvalue()
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
