"""`reid-zoo people`."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import reid_zoo
from reid_zoo.cli.tables import print_table
from reid_zoo.reports.people import clock
from reid_zoo.site.records import Records
from reid_zoo.storage.site_file import is_site

MESSAGES = {
    "merge": "They are now person {}.",
    "split": "Those tracklets are now person {}.",
    "export": "Saved the table. Train on it with `reid-zoo fit --config dinov2-folder --data table --data.root {}`.",
}


def people(folder: str, as_json: bool, action: str | None, **arguments: Any) -> None:
    """Each action is the method of `Site` that has its name."""
    if not is_site(Path(folder).expanduser()):
        raise FileNotFoundError(f"There is no site in {folder}. `reid-zoo track` and `reid-zoo watch` make one.")
    site = reid_zoo.Site(folder) if action == "rebuild" else Records(folder)  # only that needs a model
    if action is None:
        return _list(site, as_json)
    result = getattr(site, action)(**arguments)
    if action in MESSAGES:
        print(MESSAGES[action].format(result), file=sys.stderr)


def _list(site: Records, as_json: bool) -> None:
    names, visits = site.names, defaultdict(list)
    for visit in site.visits:
        visits[visit.person].append(visit)
    if as_json:
        found = [
            {"person": n, "name": names.get(n), "tracklets": site.tracklets(n), "visits": [v._asdict() for v in own]}
            for n, own in visits.items()
        ]
        return print(json.dumps({"people": found}, indent=2, default=lambda time: time.isoformat()))
    rows = []
    for person, own in visits.items():
        first, *_, last = sorted(
            (time for v in own for time in v[2:]), key=lambda time: (type(time) is not float, time)
        )
        cameras = ", ".join(dict.fromkeys(visit.camera for visit in own))
        rows.append((person, names.get(person, ""), clock(first), clock(last), len(own), cameras))
    print_table(("Person", "Name", "First", "Last", "Visits", "Cameras"), rows)
