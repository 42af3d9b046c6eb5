"""`identify` with the shipped calibration, among 10, 100 and 1,000 names, for single crops and for tracks.

python -m benchmarks.accuracy.identification [MODEL...]

Nobody here was trained or calibrated on. Market-1501 has no tracks, so up to four crops of a person in one camera stand
for one. It has 750 test people, so half of the 1,000 names are training people, who are never sought.
"""

import sys

import reid_zoo
from benchmarks.accuracy.identification_rates import rates
from reid_zoo.data.benchmarks import WARD, Market1501, VIPeR
from reid_zoo.data.samples import grouped, samples_in
from reid_zoo.zoo.catalogue import DEFAULT_MODEL


def sightings(model, samples, frames):
    groups = grouped(dict.fromkeys(samples), lambda sample: (sample.person, sample.camera))
    tracks = [track[:: max(1, len(track) // frames)][:frames] for track in groups.values()]
    rows = model.embed([sample.path for track in tracks for sample in track], progress=True)
    return [(*key, own) for key, own in zip(groups, rows.split(list(map(len, tracks))), strict=True)]


def main(*names):
    market = Market1501().current
    for model in map(reid_zoo.load, names or [DEFAULT_MODEL]):
        others = {sample.person: sample.camera for sample in market.train[: len(market.train) * 3 // 4]}
        fillers = [s[2] for s in sightings(model, (s for s in market.train if others.get(s.person) == s.camera), 4)]
        for data, samples, frames, sizes in (
            ("market1501", (s for s in market.protocols[0].gallery if s.person != "0"), 4, (10, 100, 1000)),
            ("viper", samples_in(VIPeR().test_protocols()), 1, (10, 100)),
            ("ward", samples_in(WARD().test_protocols()), 5, (10,)),
        ):
            seen = sightings(model, samples, frames)
            for unit, length in {"crops": 1, "tracks": frames}.items() if frames > 1 else [("crops", 1)]:
                for size in sizes:
                    some = [(person, camera, rows[:length]) for person, camera, rows in seen]
                    found, named = rates(
                        model, some, size, [rows[:length] for rows in fillers], 40 if size == 10 else 8
                    )
                    print(
                        f"{model.title} | {data} | {unit} | {size} | found {found:.0%} | strangers {named:.1%}",
                        flush=True,
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
