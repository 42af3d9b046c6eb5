"""Label tables, as people and spreadsheets save them."""

import csv
import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from reid_zoo.data.samples import JUNK, Sample
from reid_zoo.io.images import EXTENSIONS
from reid_zoo.io.text import read_text

LABELS = ("person", "camera", "outfit", "track")
COLUMNS = ("path", *LABELS, "split")
SPLITS = ("train", "test", "query", "gallery")
NUMBER = "(id|name|no|nr|num|number|idx|index|#)?"
SPELLINGS = {  # without spaces, dots, dashes and underscores
    "path": "(file|image|img)(name|path)?",
    "person": f"pid|(person|identity){NUMBER}",
    "camera": f"cam(era)?{NUMBER}",
    "outfit": f"(outfit|cloth|clothes){NUMBER}",
    "track": f"track(let)?{NUMBER}",
}
DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # rows, which leaves room for a title


def read_table(file: Path) -> dict[str | None, list[Sample]]:
    """The samples of a CSV file by their `split`, which is None without that column. Paths start at the file."""
    parts: dict[str | None, list[Sample]] = defaultdict(list)
    spellings: dict[tuple[str, str], str] = {}
    listed: dict[str, dict[str, str]] = {}
    for line, row in _rows(file):
        where = f"{file}, line {line}"
        if re.fullmatch(rf"{JUNK}([.,]0+)?", row["person"]):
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
        if any("\n" in cell and any(end in cell.casefold() for end in EXTENSIONS) for cell in cells):
            raise ValueError(f'{file}, line {line}: a lone " swallows the rows after it. Close it, or take it out.')
        if any(cells[len(header) :]):
            raise ValueError(f"{file}, line {line}: more values than columns. Quote those that hold the delimiter.")
        if empty := [column for column in used if not record.get(column)]:
            raise ValueError(f"{file}, line {line}: the {empty[0]} is missing.")
        yield line, {column: record[column] for column in used}


def _split_at_header(file: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    text = read_text(file)
    try:
        for delimiter in DELIMITERS:
            rows = _numbered(text, delimiter)
            for _, cells in islice(rows, HEADER_WITHIN):
                if {"path", "person"} <= set(header := _columns(cells)):
                    return header, [(line, cells) for line, cells in rows if any(cells)]
    except csv.Error as error:
        raise ValueError(f'{file} is not a CSV file, or it has a lone ": {error}') from error
    raise ValueError(f"{file} needs a header with the columns path and person. Optional: {', '.join(COLUMNS[2:])}.")


def _numbered(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line on which it begins."""
    reader, line = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        yield line, [cell.strip(" \t\xa0") for cell in cells]
        line = reader.line_num + 1


def _columns(cells: list[str]) -> list[str]:
    """A column's own name wins over another for it."""
    names = [re.sub(r"[\s._-]", "", cell.casefold()) for cell in cells]
    absent = {column: spelt for column, spelt in SPELLINGS.items() if column not in names}
    return [next((column for column, spelt in absent.items() if re.fullmatch(spelt, name)), name) for name in names]
