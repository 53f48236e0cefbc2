"""Reading a CSV table as spreadsheets and people save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from napari_alssm.errors import InputError
from napari_alssm.io.guards import read_text

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_TITLE_LINES = 20


def read_rows(path: Path, *required: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and cells, under column names in lower case with underscores.

    The header is the first line that has the `required` columns, and it shows whether commas, semicolons or
    tabs separate them. Blank rows and the spaces round a cell are dropped. Decimal commas become points
    wherever the comma is not the separator.
    """
    lines = io.StringIO(unicodedata.normalize("NFC", read_text(path))).readlines()
    try:
        start, delimiter, header = _find_header(lines, required, path)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        named = max(number for number, column in enumerate(header, start=1) if column)
        end = start + 1
        for cells in reader:
            line, end = end + 1, start + 1 + reader.line_num
            if end > line and "".join(lines[line - 1 : end]).count('"') % 2:
                raise InputError(f"{path} has a quote on line {line} that is never closed.")
            cells = [cell.replace("\xa0", " ").strip() for cell in cells]
            if not any(cells) or cells[0].startswith("# "):
                continue
            if all(_column_name(cell) == column for cell, column in zip(cells, header, strict=False)):
                continue  # the header again, where two tables were joined
            if any(cells[named:]):
                raise InputError(
                    f"{path} has more cells than columns on line {line}: "
                    f"put quotes round any value that contains {delimiter!r}."
                )
            if delimiter != ",":
                cells = [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]
            cells += [""] * (len(header) - len(cells))
            yield line, {column: cell for column, cell in zip(header, cells, strict=False) if column}
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV: {error}.") from None


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def _find_header(lines: list[str], required: tuple[str, ...], path: Path) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_TITLE_LINES]):
        splits = {
            mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"
        }
        for delimiter, cells in splits.items():
            header = [_column_name(cell) for cell in cells]
            if set(required) <= set(header):
                if twice := next((name for name in header if name and header.count(name) > 1), None):
                    raise InputError(f"{path} has two columns named {twice}.")
                return number, delimiter, header
    raise InputError(f"{path} has no header row with the columns it needs: {', '.join(required)}.")
