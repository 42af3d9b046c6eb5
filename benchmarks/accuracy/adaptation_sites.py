"""`adapt` on ordinary, awkward sites, made of WARD's people 1 to 35 and tried on people 36 to 70.

python -m benchmarks.accuracy.adaptation_sites [MODEL...]

mAP ranks every fourth frame against the others. "Found" and "strangers" are of `identify` among ten people, each
enrolled with one crop. A camera that the site lacks gets the whole site's correction.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import reid_zoo
from benchmarks.accuracy.identification_rates import rates
from reid_zoo.data.benchmarks import WARD
from reid_zoo.data.samples import samples_in, tracks_of
from reid_zoo.zoo.catalogue import DEFAULT_MODEL
from reid_zoo.zoo.evaluation import embedded

LOOSE = ""
# For frame n of the `length` in which camera c saw person p: its folder in the site, or None if it is left out.
SITES = {
    "one crop for each person and camera": lambda p, c, n, length: LOOSE if n == 0 else None,
    "each pass broken into three tracks": lambda p, c, n, length: f"{p}-{3 * n // length}" if n % 2 else None,
    "five people in loose crops": lambda p, c, n, length: LOOSE if p <= 5 else None,
    "one camera, three crops a person": lambda p, c, n, length: LOOSE if c == 1 and n in (0, 3, 6) else None,
    "cameras with 105, 3 and 3 crops": lambda p, c, n, length: (
        LOOSE if (n in (0, 3, 6) if c == 1 else n == 0 and p <= 3) else None
    ),
    "one camera only sees two people": lambda p, c, n, length: str(p) if (c < 3 or p <= 2) and n % 2 else None,
    "cameras that share nobody": lambda p, c, n, length: str(p) if p % 3 == c - 1 and n % 2 else None,
}


def measured(model, samples):
    rows = embedded(model, samples, progress=True)
    labels = {"ids": [s.person for s in samples], "cameras": [s.camera for s in samples]}
    sides = {f"{side}_{kind}": values for side in ("query", "gallery") for kind, values in labels.items()}
    found, named = rates(model, [(s.person, s.camera, row[None]) for s, row in zip(samples, rows, strict=True)], 10)
    return f"mAP {reid_zoo.score(rows, rows, **sides).mAP:.1%} | found {found:.0%} | strangers {named:.1%}"


def main(*names):
    split = WARD().current
    tracks = tracks_of(sorted({*split.train, *samples_in(split.protocols)}))
    tried = [sample for track in tracks if int(track[0].person) > 35 for sample in track[::4]]
    for model in map(reid_zoo.load, names or [DEFAULT_MODEL]):
        print(f"{model.title} | unadapted | {measured(model, tried)}", flush=True)
        for name, place in SITES.items():
            with tempfile.TemporaryDirectory() as site:
                for track in (track for track in tracks if int(track[0].person) <= 35):
                    for number, (path, person, camera, *_) in enumerate(track):
                        if (folder := place(int(person), int(camera), number, len(track))) is not None:
                            Path(site, camera, folder).mkdir(parents=True, exist_ok=True)
                            shutil.copy(path, Path(site, camera, folder))
                adapted = model.adapt(site, progress=True)
            print(f"{model.title} | {name} | {measured(adapted, tried)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
