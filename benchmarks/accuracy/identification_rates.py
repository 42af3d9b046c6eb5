"""How often `identify` finds people who were enrolled once, and how often it names a stranger."""

import random

import reid_zoo


def rates(model, sightings, names, fillers=(), trials=20, seed=0):
    """`sightings` are (person, camera, embeddings): one row for a crop, or several for a track.

    In each trial, `names` people are enrolled with one sighting each, and sought with those from other cameras. Up to
    300 sightings of other people stand for strangers. Where there are too few people, `fillers` make up the number.
    """
    rng, found, named = random.Random(seed), [], []
    people = sorted({person for person, _, _ in sightings})
    for _ in range(trials):
        gallery, enrolled = reid_zoo.Gallery(model), {}
        chosen = set(rng.sample(people, min(names, 2 * len(people) // 3)))
        for person, camera, rows in rng.sample(sightings, len(sightings)):
            if person in chosen and enrolled.setdefault(person, camera) == camera and person not in gallery:
                gallery.add(person, rows, track=True)
        for number, rows in enumerate(fillers[: names - len(chosen)]):
            gallery.add(f"filler {number}", rows, track=True)
        assert len(gallery) == names
        known = [s for s in sightings if enrolled.get(s[0], s[1]) != s[1]]
        strangers = [s for s in sightings if s[0] not in chosen]
        for person, _, rows in rng.sample(known, min(300, len(known))):
            found.append(gallery.identify(rows, track=True) == [person])
        for _, _, rows in rng.sample(strangers, min(300, len(strangers))):
            named.append(gallery.identify(rows, track=True) != ["unknown"])
    return sum(found) / len(found), sum(named) / len(named)
