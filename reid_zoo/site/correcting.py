"""A user's corrections of who is who. Later runs never undo them."""

from collections.abc import Collection

from reid_zoo.site.store import AMONG, Store, listed


def merge(store: Store, first: int, second: int) -> int:
    kept = store.merge([store.resolved(first), store.resolved(second)])
    store.run("UPDATE people SET ignored = 0 WHERE number = ?", kept)
    _mark_corrected(store, kept)
    return kept


def split(store: Store, person: int, tracklets: Collection[int]) -> int:
    own = set(store.column("SELECT id FROM tracklets WHERE person = ?", person := store.resolved(person)))
    if strange := set(tracklets) - own:
        raise ValueError(f"Tracklet {min(strange)} is not one of person {person}'s.")
    if not 0 < len(set(tracklets)) < len(own):
        raise ValueError(f"Give some of person {person}'s {len(own)} tracklets, but not all.")
    new = store.run("INSERT INTO people DEFAULT VALUES")
    store.run(f"UPDATE tracklets SET person = ? WHERE id IN {AMONG}", new, listed(tracklets))
    others = person, *store.column("SELECT second FROM apart WHERE first = ?", person)
    store.keep_apart([(new, other) for other in others])
    _mark_corrected(store, person, new)
    return new


def _mark_corrected(store: Store, *people: int) -> None:
    store.run(f"UPDATE tracklets SET corrected = 1 WHERE person IN {AMONG}", listed(people))
    store.note("generation", store.about("generation", 0) + 1)  # the index now takes in their fragments too
