"""Text files, in the encodings that spreadsheets write."""

from pathlib import Path

import charset_normalizer

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # among more, short tables would be guessed wrongly
FORMULA = ("=", "+", "-", "@", "\t", "\r")


def read_text(file: Path) -> str:
    if not file.is_file():
        raise FileNotFoundError(f"There is no file at {file}.")
    return str(charset_normalizer.from_bytes(file.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best())


def as_text(cell: str) -> str:
    """Escape a CSV cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA) else cell
