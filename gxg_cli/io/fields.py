"""Splitting of delimited lines into fields, with CSV quoting."""

import polars as pl

WHITESPACE = " "  # As a delimiter: any run of white space.
QUOTED_FIELD_PATTERN = r'"(?:[^"]|"")*"'


def find_delimiters(line: str) -> list[str]:
    """Return the delimiters that `line` may use, in order of preference."""
    return [*(delimiter for delimiter in "\t;," if delimiter in line), WHITESPACE]


def split_fields(lines: pl.Series, delimiter: str) -> pl.Series:
    """Return a list of fields for each line, without their quotes and surrounding white space."""
    if lines.str.contains('"', literal=True).any():
        return _split_quoted_fields(lines, delimiter)
    if delimiter == WHITESPACE:
        return lines.str.strip_chars().str.replace_all(r"\s{2,}|[^\S ]", " ").str.split(" ")
    fields = lines.str.split(delimiter)
    has_padding = lines.str.contains(rf"[^\S{delimiter}]").any()
    return fields.list.eval(pl.element().str.strip_chars()) if has_padding else fields


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the fields of one line, as `split_fields` does."""
    if '"' in line:
        return split_fields(pl.Series([line]), delimiter)[0].to_list()
    return (line.split() or [""]) if delimiter == WHITESPACE else list(map(str.strip, line.split(delimiter)))


def _split_quoted_fields(lines: pl.Series, delimiter: str) -> pl.Series:
    field = pl.element()
    if delimiter == WHITESPACE:
        fields = (lines + " ").str.extract_all(rf"(?:{QUOTED_FIELD_PATTERN}|\S+)\s")
    else:
        pattern = rf"(?: *{QUOTED_FIELD_PATTERN} *|[^{delimiter}]*){delimiter}"
        fields, field = (lines + delimiter).str.extract_all(pattern), field.str.strip_suffix(delimiter)
    unquoted = field.str.strip_chars().str.replace(r'^"(.*)"$', "$1").str.replace_all('""', '"', literal=True)
    return fields.list.eval(unquoted.str.strip_chars())
