"""Label tables, as people and spreadsheets save them."""

import csv
import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from reid_zoo.data.samples import JUNK, Sample

LABELS = ("person", "camera", "outfit", "track")
COLUMNS = ("path", *LABELS, "split")
SPLITS = ("train", "test", "query", "gallery")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # rows, which leaves room for a title


def read_table(file: Path) -> dict[str | None, list[Sample]]:
    """The samples of a CSV file by their `split`, which is None without that column. Paths start at the file."""
    parts: dict[str | None, list[Sample]] = defaultdict(list)
    spellings: dict[tuple[str, str], str] = {}
    listed: dict[str, dict[str, str]] = {}
    for line, row in _rows(file):
        where = f"{file}, line {line}"
        if row["person"] == JUNK:
            continue
        path = _existing(file.parent, row.pop("path"), where)
        row = {column: unicodedata.normalize("NFC", text) for column, text in row.items()}
        if path in listed:
            if listed[path] != row:
                raise ValueError(f"{where}: {path} was listed before, with other labels.")
            continue
        listed[path] = row
        split = row["split"].casefold() if "split" in row else None
        if split is not None and split not in SPLITS:
            raise ValueError(f"{where}: the split must be one of {', '.join(SPLITS)}; got {row['split']!r}.")
        labels = {column: row[column] for column in LABELS if column in row}
        for column, text in labels.items():
            if (first := spellings.setdefault((column, _loosely(text)), text)) != text:
                raise ValueError(f"{where}: is the {column} {text!r} the same as {first!r}? Spell each one way.")
        parts[split].append(Sample(path, **labels))
    if not parts:
        raise ValueError(f"{file} has no rows below its header.")
    return dict(parts)


def _existing(folder: Path, written: str, where: str) -> str:
    path = os.path.normpath(folder / written.replace("\\", "/"))
    # macOS stores an accent apart from its letter; other systems join them.
    for spelling in (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)):
        if os.path.isfile(spelling):
            return spelling
    raise FileNotFoundError(f"{where}: there is no file {path}.")


def _loosely(label: str) -> str:
    """What remains of a label that a typist or a spreadsheet may have respelt."""
    return label.casefold().removesuffix(".0").lstrip("0")


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each filled row with its line number, as the values of the known columns that are in use."""
    header, rows = _split_at_header(file)
    if repeated := [column for column in COLUMNS if header.count(column) > 1]:
        raise ValueError(f"{file} has more than one {repeated[0]} column.")
    records = [(line, dict(zip(header, cells, strict=False))) for line, cells in rows]
    used = [c for c in COLUMNS if c in ("path", "person") or any(record.get(c) for _, record in records)]
    for (line, record), (_, cells) in zip(records, rows, strict=True):
        if any(cells[len(header) :]):
            raise ValueError(f"{file}, line {line}: more values than columns. Quote those that hold the delimiter.")
        if empty := [column for column in used if not record.get(column)]:
            raise ValueError(f"{file}, line {line}: the {empty[0]} is missing.")
        yield line, {column: record[column] for column in used}


def _split_at_header(file: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        for delimiter in DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for cells in islice(reader, HEADER_WITHIN):
                header = [cell.strip().casefold() for cell in cells]
                if "path" in header and "person" in header:
                    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
                    return header, [(line, cells) for line, cells in rows if any(cells)]
    except (UnicodeDecodeError, csv.Error, IsADirectoryError) as error:
        raise ValueError(f"{file} is not a CSV file in UTF-8 ({error}). Save it as 'CSV UTF-8'.") from error
    raise ValueError(f"{file} needs a header with the columns path and person. Optional: {', '.join(COLUMNS[2:])}.")
