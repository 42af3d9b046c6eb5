"""Time and memory of joining 100,000 generated tracks into people.

python benchmarks/linking.py [PEOPLE]
"""

import resource
import sys
import time

import numpy as np
from sklearn.metrics import adjusted_rand_score

import reid_zoo
from reid_zoo.video.following import Track
from reid_zoo.video.people import people_of

TRACKS, CAMERAS, FRAMES = 100_000, 20, 5


def main(people="10000"):
    model, rng = reid_zoo.load(), np.random.default_rng(0)
    looks = rng.standard_normal((int(people), model.dimensions), np.float32)
    looks[:, -1] = 0
    truth, tracks = rng.integers(len(looks), size=TRACKS), []
    for number, person in enumerate(truth):
        embedding = looks[person] + 0.4 * rng.standard_normal(model.dimensions, np.float32)
        embedding /= np.linalg.norm(embedding)
        start, box = 2 * (number // (3 * CAMERAS)), np.array([0, 0, 50, 100.0]) + 300 * (number % 3)
        total = FRAMES * embedding
        track = Track(str(number // 3 % CAMERAS), total, total, FRAMES)  # as a track is once it has ended
        track.times, track.boxes = [start, start + 1], [box, box]
        tracks.append(track)
    start = time.perf_counter()
    found = people_of(tracks, model, trusted=list(map(str, range(CAMERAS))))
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{seconds:.0f} s | {peak:.1f} GB | {found.max() + 1} people | ARI {adjusted_rand_score(truth, found):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
