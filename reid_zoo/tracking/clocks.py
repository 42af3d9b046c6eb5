"""One time for cameras whose clocks differ, jump and are set back."""

from typing import NamedTuple

ORDINARY_STEP = 5.0  # seconds; what a camera's clock advances beyond this says nothing about the other cameras
OUT_OF_ORDER = 1.0  # seconds by which a frame may come late; a larger step back sets the clock back


class Tick(NamedTuple):
    time: float  # the camera's own, going on where its clock was set back
    step: float  # the shorter of its last two, as one may be a pause
    jump: float  # by how much more it has advanced than the common time


class Clock(NamedTuple):
    latest: float  # as given
    offset: float  # from that to `Tick.time`
    common: float
    step: float
    before: float | None = None  # the latest time before it was set back, to which it may return


class Clocks:
    def __init__(self) -> None:
        self.now, self._clocks = 0.0, dict[str, Clock]()

    def advance(self, camera: str, time: float) -> Tick:
        clock = self._clocks.get(camera, Clock(time, 0, self.now, 0))
        passed, offset, before = time - clock.latest, clock.offset, None
        if -OUT_OF_ORDER <= passed < 0:
            return Tick(time + offset, min(clock.step, -passed), 0)
        if passed < 0:
            passed, offset, before = clock.step, offset - passed + clock.step, clock.latest
        elif clock.before is not None and time >= clock.before > clock.latest + ORDINARY_STEP:  # one wrong time
            passed, offset = time - clock.before, offset - (clock.before - clock.latest)
        common = max(clock.common, self.now - ORDINARY_STEP) + min(passed, ORDINARY_STEP)
        self.now, self._clocks[camera] = max(self.now, common), Clock(time, offset, common, passed, before)
        return Tick(time + offset, min(clock.step, passed), max(0, passed - ORDINARY_STEP))
