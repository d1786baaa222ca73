"""Detection of the delimiter and the header of a table with one line for each sample."""

from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gxg_cli.io.fields import WHITESPACE, find_delimiters, split_fields, split_line
from gxg_cli.io.sample_table import EmptyTableError

IID_ALIASES = {"ID", "EID", "SAMPLE", "SAMPLE_ID", "SAMPLEID"}
OXFORD_ID_NAMES = {"ID_1": "FID", "ID_2": "IID"}
MAX_TITLE_LINE_COUNT = 10


@dataclass(frozen=True)
class TableLayout:
    """The shape of a table.

    Attributes
    ----------
    header : list of str, optional
        The column names, if a line names the IID column. Otherwise the first line may still be a header.
    first_line_number : int
        The line of `header`, or else of the first row.
    has_short_header : bool
        Whether the first line lacks a field for the row names, as R's write.table writes it.
    """

    delimiter: str
    column_count: int
    header: list[str] | None
    first_line_number: int
    has_short_header: bool = False

    def split_rows(self, block: pl.DataFrame) -> pl.DataFrame:
        """Return `line` and the list of `fields` for each row in a block of lines."""
        first_row_line = self.first_line_number + (self.header is not None)
        block = block.filter(pl.col("line") >= first_row_line, ~pl.col("text").str.starts_with("#"))
        rows = block.select("line", fields=split_fields(block["text"], self.delimiter))
        if self.has_short_header:
            padded = pl.concat_list(pl.lit(""), "fields")
            is_header = pl.col("line") == self.first_line_number
            rows = rows.with_columns(fields=pl.when(is_header).then(padded).otherwise("fields"))
        return rows

    def find_invalid_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `rows` with too few fields, or with further fields that are not empty."""
        fields = pl.col("fields").list
        rows = rows.filter(fields.len() != self.column_count)
        return rows.filter(
            (fields.len() < self.column_count) | (fields.slice(self.column_count).list.join("") != "")
        )


def detect_layout(path: Path, lines: pl.DataFrame, known_iids: Set[str], allow_ragged: bool) -> TableLayout:
    """Return the first layout that fits the leading `lines`, or else the likeliest, for its error."""
    candidates = _find_layouts_with_header(lines.rows(), known_iids) or _find_layouts_without_header(lines)
    if not candidates:
        raise EmptyTableError.from_path(path)
    if allow_ragged:
        return candidates[0]
    candidates += _find_short_header_layouts(lines, candidates, known_iids)
    for layout in candidates:
        if layout.find_invalid_rows(rows := layout.split_rows(lines)).is_empty():
            # A spreadsheet pads a title with empty fields.
            may_be_title = layout.header is None and not all(rows["fields"][0].head(layout.column_count)[1:])
            return (may_be_title and _find_layout_after_title(lines, known_iids)) or layout
    return _find_layout_after_title(lines, known_iids) or candidates[0]


def _find_layouts_with_header(lines: list[tuple[int, str]], known_iids: Set[str]) -> list[TableLayout]:
    """Return layouts for lines that name an IID column; a title may too, so a leading IID column is first."""
    ranked = []
    for index, (line_number, text) in enumerate(lines):
        if index > 0 and "IID" not in text.upper():
            continue
        for delimiter in find_delimiters(text):
            names = [name.lstrip("# ") for name in split_line(text.removeprefix("#"), delimiter)]
            while names and not names[-1]:
                names.pop()
            keys = [name.upper() for name in names]
            if "IID" not in keys and index == 0:
                if keys[:2] == list(OXFORD_ID_NAMES):
                    names[:2] = keys[:2] = OXFORD_ID_NAMES.values()
                elif known_iids.isdisjoint(names[:2]) and _starts_with_iid_alias(keys, lines[1:2], delimiter):
                    names[0] = keys[0] = "IID"
            if "IID" in keys:
                is_standard = keys[0] == "IID" or keys[:2] == ["FID", "IID"]
                ranked.append((not is_standard, TableLayout(delimiter, len(names), names, line_number)))
    return [layout for _, layout in sorted(ranked, key=lambda entry: entry[0])]


def _starts_with_iid_alias(keys: list[str], next_lines: list[tuple[int, str]], delimiter: str) -> bool:
    """Return True for a header such as `eid,BMI`, and False for a row of a family named SAMPLE."""
    return (
        bool(keys and next_lines)
        and keys[0] in {*IID_ALIASES, "ID_1"}
        and split_line(next_lines[0][1], delimiter)[0].upper() != keys[0]
        and all(key[:1].isalpha() and key != "NA" for key in keys)
    )


def _find_layouts_without_header(lines: pl.DataFrame) -> list[TableLayout]:
    lines, layouts = lines.filter(~pl.col("text").str.starts_with("#")), []
    for line_number, text in lines.head(1).rows():
        for delimiter in find_delimiters(text):
            rows = split_fields(lines["text"], delimiter)
            first_row, other_rows = rows[0].to_list(), rows[1:2].to_list()
            # IDs contain no white space, though the names in a header may.
            if delimiter != WHITESPACE and all(
                any(len(field.split()) > 1 for field in row[:2]) for row in [first_row, *other_rows]
            ):
                continue
            column_count = len(first_row)
            while column_count > 1 and (rows.list.slice(column_count - 1).list.join("") == "").all():
                column_count -= 1
            layouts.append(TableLayout(delimiter, column_count, None, line_number))
    return layouts


def _find_short_header_layouts(
    lines: pl.DataFrame, candidates: list[TableLayout], known_iids: Set[str]
) -> list[TableLayout]:
    """Return the layouts in which rows start with a row name: a number, or else a sample's ID."""
    layouts = []
    for layout in candidates:
        if layout.delimiter == ",":  # An extra field may come from a decimal comma.
            continue
        row_names = layout.split_rows(lines)["fields"].list.first()
        if layout.header is not None:
            header = ["", *layout.header]
            is_plausible = row_names.str.contains(r"^\d+$").all()
        else:
            header, first_row = None, layout.split_rows(lines.head(1))["fields"].explode(empty_as_null=False)
            is_plausible = bool(known_iids) and known_iids.isdisjoint(first_row)
        if is_plausible and row_names.is_unique().all():
            layouts.append(
                TableLayout(layout.delimiter, layout.column_count + 1, header, layout.first_line_number, True)
            )
    return layouts


def _find_layout_after_title(lines: pl.DataFrame, known_iids: Set[str]) -> TableLayout | None:
    """Return the layout that fits once leading lines without any sample's ID are skipped."""
    for index, text in enumerate(lines["text"].head(MAX_TITLE_LINE_COUNT if known_iids else 0)):
        for delimiter in find_delimiters(text):
            names = split_line(text, delimiter)
            if "IID" in map(str.upper, names) or not known_iids.isdisjoint(names):
                return None
        remainder = lines[index + 1 :]
        for layout in _find_layouts_without_header(remainder):
            rows = layout.split_rows(remainder)
            names = rows["fields"][0].head(layout.column_count).to_list()
            has_header = known_iids.isdisjoint(names) and all(names[1:])
            has_header = has_header and any(char.isalpha() for char in names[-1].removeprefix("NA"))
            if has_header and layout.column_count > 1 and layout.find_invalid_rows(rows).is_empty():
                return layout
    return None
