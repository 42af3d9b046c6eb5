"""Linking new tracklets to each other and to the people whom a site knows."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import torch
import torch.nn.functional as F

from reid_zoo.matching.linker import NEW, link, seen_at_once
from reid_zoo.matching.rule import NEXT_TRACKLET_RATE, Rule
from reid_zoo.matching.tracklet import LONGEST_OCCLUSION, Tracklet
from reid_zoo.site.index import TrackletIndex
from reid_zoo.site.store import AMONG, Store, listed
from reid_zoo.tracking.recording import Recording, rejection_reason

NEIGHBOURS = 8  # known tracklets for each new one, whose people it may join
RECENT = 100  # of a known person's tracklets, which stand for them


def add_tracklets(
    store: Store, index: TrackletIndex, rule: Rule, recordings: Mapping[int, Recording]
) -> dict[Tracklet, int]:
    """Store the tracklets of recordings that have their rows, and return the person of each that was kept.

    A tracklet that is stored already, as one of a stream may be, keeps its person. Known people are never split. They
    merge only if nothing has told them apart: a camera, a correction or their names.
    """
    starts = dict(map(tuple, store.rows(f"SELECT id, start FROM recordings WHERE id IN {AMONG}", listed(recordings))))
    given = [(one, number) for number, recording in recordings.items() for one in recording.tracklets]
    query = f"SELECT id, person FROM tracklets WHERE id IN {AMONG}"
    owners = dict(map(tuple, store.rows(query, listed(one.id for one, _ in given if one.id))))
    given = [(one, number) for one, number in given if not one.id or one.id in owners]  # or else it was forgotten
    new = [replace(one, recording=n, times=[starts[n] + one.times[0], starts[n] + one.times[-1]]) for one, n in given]
    known = _candidates(store, index, rule, new, owners.values())
    known = {one: person for one, person in known.items() if one.id not in owners}
    nodes, people = [*new, *known], [*(owners.get(one.id, NEW) for one in new), *known.values()]
    (crowd,) = store.column("SELECT count(*) FROM people WHERE merged_into IS NULL")
    ignored = set(store.column(f"SELECT number FROM people WHERE ignored AND number IN {AMONG}", listed(set(people))))

    person_of: dict[int, int] = {}
    for rows in link(nodes, rule, people, _apart(store, people, ignored), crowd):
        if rows[0] >= len(new):  # nothing new speaks for a merge
            person_of |= {row: people[row] for row in rows}
        elif numbers := {people[row] for row in rows} - {NEW}:
            person_of |= dict.fromkeys(rows, store.merge(numbers))
        elif reason := rejection_reason(
            [nodes[row] for row in rows], any(recordings[given[row][1]].given for row in rows)
        ):
            for row in rows:
                recordings[given[row][1]].dropped[reason] += len(nodes[row].boxes)
        else:
            person_of |= dict.fromkeys(rows, store.run("INSERT INTO people DEFAULT VALUES"))
    store.keep_apart(
        {(person_of[a], person_of[b]) for a, b in seen_at_once(nodes) if a in person_of and b in person_of}
    )

    kept: dict[int, dict[Tracklet, int]] = defaultdict(dict)
    for row, (one, number) in enumerate(given):
        if row in person_of and person_of[row] not in ignored:
            kept[number][one] = person_of[row]
    for number, own in kept.items():
        store.put_tracklets(number, own)
    return {one: person for own in kept.values() for one, person in own.items()}


def empty_result_message(recordings: Collection[Recording]) -> str:
    dropped = sum((recording.dropped for recording in recordings), Counter[str]())
    reasons = [f"{count} boxes {reason}" for reason, count in dropped.most_common()]
    return f"Nobody was found: {', '.join(reasons) or 'there were no boxes of people'}."


def _candidates(
    store: Store, index: TrackletIndex, rule: Rule, new: list[Tracklet], stored: Collection[int]
) -> dict[Tracklet, int]:
    """The tracklets of the known people who look like the new ones, and of those who were there a moment before."""
    if not new:
        return {}
    queries = F.normalize(torch.from_numpy(np.stack([one.total for one in new]))[[one.is_confirmed for one in new]])
    alike = {
        person
        for own in index.nearest_people(store, queries, NEIGHBOURS, rule.cosine(NEXT_TRACKLET_RATE))
        for person in own
    }
    first: dict[str, float] = {}
    for one in new:
        first[one.camera] = min(one.times[0], first.get(one.camera, np.inf))
    just_before: dict[Tracklet, int] = {}
    for camera, time in first.items():
        recordings = "SELECT id FROM recordings WHERE camera = ?1 AND end >= ?2 AND start <= ?2 + ?3"
        just_before |= store.tracklets(
            f"t.recording IN ({recordings}) AND t.end >= ?2", camera, time - LONGEST_OCCLUSION, 2 * LONGEST_OCCLUSION
        )
    found = store.latest_tracklets({*alike, *just_before.values(), *stored}, RECENT) | just_before
    return dict({one.id: (one, person) for one, person in found.items()}.values())


def _apart(store: Store, people: list[int], ignored: Collection[int]) -> list[tuple[int, int]]:
    """As pairs of rows. Whoever is ignored must not swallow somebody who is not."""
    row_of = {person: row for row, person in enumerate(people) if person != NEW}
    pairs = [tuple(pair) for pair in store.rows(f"SELECT * FROM apart WHERE first IN {AMONG}", listed(row_of))]
    names = store.rows(f"SELECT number, name FROM people WHERE name NOT NULL AND number IN {AMONG}", listed(row_of))
    pairs += [(a, b) for (a, first), (b, second) in combinations(names, 2) if first != second]
    pairs += [(a, b) for a in ignored for b in row_of if b not in ignored]
    return [(row_of[a], row_of[b]) for a, b in pairs if b in row_of]
