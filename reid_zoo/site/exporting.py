"""A site as a label table, which `fit`, `evaluate` and `calibrate` read."""

import csv
from pathlib import Path

from reid_zoo.files import atomic
from reid_zoo.files.manifest import unchanged_files, write_manifest
from reid_zoo.files.saving import Earlier
from reid_zoo.io.text import as_text
from reid_zoo.matching.tracklet import CONFIRMED
from reid_zoo.site.store import SHOWN, Store

TABLE = "labels.csv"


def export(store: Store, folder: Path, overwrite: bool) -> Path:
    """The thumbnails of the solid and the corrected tracklets, and beside them their table, which is returned."""
    query = (
        f"SELECT t.id, person, name, camera, corrected, jpeg FROM {SHOWN} JOIN thumbnails ON tracklet = t.id "
        "WHERE presence >= ? OR corrected ORDER BY t.id"
    )
    with atomic(
        folder, overwrite=overwrite, private=True, earlier=lambda own: Earlier(unchanged_files(own)), last=[TABLE]
    ) as draft:
        draft.mkdir()
        with (draft / TABLE).open("w", newline="", encoding="utf-8") as file:
            (table := csv.writer(file)).writerow(["path", "person", "camera", "track", "labelled_by", "called"])
            for count, (tracklet, person, name, camera, corrected, jpeg) in enumerate(
                store.connection.execute(query, (CONFIRMED,))
            ):
                (draft / str(person)).mkdir(exist_ok=True)
                (draft / (path := f"{person}/{tracklet}_{count}.jpg")).write_bytes(jpeg)
                table.writerow(
                    [path, person, as_text(camera), tracklet, "user" if corrected else "model", as_text(name or "")]
                )
        write_manifest(draft)
    return folder / TABLE
