"""Readers of files that name variants: plain lists, result tables and summary statistics."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.schemas.base import VARIANT_LABEL_COLUMNS
from gxg_cli.data.schemas.pairs import get_side_column
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.errors import make_file_error
from gxg_cli.io.line_blocks import iter_raw_line_blocks
from gxg_cli.io.result_reader import ResultTable, find_header, normalize_lines, parse_results, read_lines
from gxg_cli.io.summary_statistics import detect_summary_statistics, read_summary_statistics

SCREEN_COLUMNS = tuple(SCREEN_SCHEMA.columns)
# Each mapping gives a table's column for each variant label. PLINK has SNP1 and SNP2 for ID1 and ID2.
SINGLE_VARIANT_COLUMNS = {label: label for label in VARIANT_LABEL_COLUMNS}
PAIR_SIDE_COLUMNS = [
    {label: get_side_column(id_name if label == "ID" else label, side) for label in VARIANT_LABEL_COLUMNS}
    for id_name in ("ID", "SNP")
    for side in (1, 2)
]
ID_HEADER_NAMES = {"id", "id1", "snp", "snp_a", "rsid", "snpid", "snp_id", "marker", "variant"}
PUNCTUATION = "\"',;"
R_LOGICAL_ALLELES = {"TRUE": "T", "FALSE": "F"}  # R reads a column of T alleles as logical values.


@dataclass(frozen=True)
class VariantList:
    """The entries of one or more files that name variants.

    Attributes
    ----------
    variants : polars.DataFrame
        CHROM POS ID A1 A2 A1_FREQ, null where unknown, and each entry's `line` and `path`.
    neg_log10_p : ndarray of shape (entry_count,), optional
        From `read_screen`; NaN for NA.
    summary_statistics_path : str, optional
        The first of the files that holds another program's summary statistics.
    """

    path: str | Path
    variants: pl.DataFrame
    neg_log10_p: NDArray[np.float64] | None = None
    summary_statistics_path: str | None = None


def make_variant_list(source: str, variant_ids: Sequence[str]) -> VariantList:
    """Return the list of `variant_ids`. `source` takes the place of a path in messages."""
    ids = pl.Series(variant_ids, dtype=pl.String).to_frame("ID")
    return _build_variant_list(source, ids.with_columns(line=None))


def read_variant_list(*paths: str | Path) -> VariantList:
    """Return the variants of all files: IDs separated by white space, or tables of variants or pairs."""
    return _concatenate_lists([_read_variant_list_file(path) for path in paths])


def _read_variant_list_file(path: str | Path) -> VariantList:
    lines = _read_lines_or_summary_statistics(path)
    if isinstance(lines, ResultTable):
        return dataclasses.replace(_extract_variant_list(lines), summary_statistics_path=str(path))
    if table_lists := _parse_table_lists(path, lines):
        return _concatenate_lists(table_lists)
    tokens = _tokenize_lines(lines).explode("tokens", empty_as_null=False)
    return _build_variant_list(path, tokens.select("line", ID="tokens"))


def _read_lines_or_summary_statistics(path: str | Path) -> pl.DataFrame | ResultTable:
    """Return `read_lines`, or the table if it holds summary statistics. Read once, as it may be a pipe."""
    blocks = iter_raw_line_blocks(path)
    first_blocks = list(itertools.islice(blocks, 1))
    blocks = itertools.chain(first_blocks, blocks)
    if first_blocks and (header := detect_summary_statistics(first_blocks[0])):
        return read_summary_statistics(path, header, blocks)
    return normalize_lines(blocks)


def read_screen(path: str | Path) -> VariantList:
    """Return the variants and -log10 P values of a screen table or of summary statistics."""
    content = _read_lines_or_summary_statistics(path)
    if isinstance(content, ResultTable):
        table, summary_statistics_path = content, str(path)
    else:
        columns = (*VARIANT_LABEL_COLUMNS, "P", "NEG_LOG10_P")
        table, summary_statistics_path = parse_results(path, content, ["ID"], SCREEN_COLUMNS, columns), None
    if "NEG_LOG10_P" in table.cells.columns:
        neg_log10_p = table.parse_numbers("NEG_LOG10_P")
        if summary_statistics_path and (neg_log10_p < 0).any():
            problem = "the logarithm of P is negative. Pass a column of -log10 P, or of P."
            raise make_file_error(path, problem, table.line_numbers[(neg_log10_p < 0).argmax()])
    elif "P" in table.cells.columns:
        neg_log10_p = table.parse_neg_log10("P")
    else:
        problem = "it has neither a NEG_LOG10_P nor a P column. Pass a screen table or summary statistics."
        raise make_file_error(path, problem)
    return VariantList(path, _extract_variant_list(table).variants, neg_log10_p, summary_statistics_path)


def read_pair_list(*paths: str | Path) -> tuple[VariantList, VariantList]:
    """Return the first and the second variants of the pairs in all files: two IDs a line, or pairs tables."""
    first, second = zip(*map(_read_pair_list_file, paths), strict=True)
    return _concatenate_lists(first), _concatenate_lists(second)


def _read_pair_list_file(path: str | Path) -> tuple[VariantList, VariantList]:
    lines = _read_lines_or_summary_statistics(path)
    if isinstance(lines, ResultTable) or len(sides := _parse_table_lists(path, lines)) == 1:
        raise make_file_error(
            path, "this table has single SNPs. Pass a pairs table, or two IDs on each line."
        )
    if not sides:
        rows = _parse_two_columns(path, lines, "two SNP IDs")
        sides = [_build_variant_list(path, rows.select("line", ID=side)) for side in ("first", "second")]
    if sides[0].variants.is_empty():
        raise make_file_error(path, "it lists no pairs. Write two SNP IDs on each line.")
    return sides[0], sides[1]


def read_effect_alleles(*paths: str | Path) -> VariantList:
    """Return the alleles of all files, as A1: an ID and an allele a line, or screen or pairs tables."""
    return _concatenate_lists([_read_effect_allele_file(path) for path in paths])


def _read_effect_allele_file(path: str | Path) -> VariantList:
    lines = read_lines(path)
    if len(find_header(path, lines)) > 2 and (table_lists := _parse_table_lists(path, lines)):
        alleles = _concatenate_lists(table_lists).variants
        if len(alleles) and alleles["A1"].is_null().all():
            problem = "the table lacks its A1 columns. Keep them, or write an ID and an allele on each line."
            raise make_file_error(path, problem)
        return VariantList(path, alleles.drop_nulls("A1"))
    rows = _parse_two_columns(path, lines, "a SNP ID and an allele")
    return _build_variant_list(path, rows.select("line", ID="first", A1="second"))


def _parse_table_lists(path: str | Path, lines: pl.DataFrame) -> list[VariantList]:
    """Return one list for a table of variants, two for a table of pairs, and none for a plain list."""
    header = find_header(path, lines)
    sides = [columns for columns in (SINGLE_VARIANT_COLUMNS, *PAIR_SIDE_COLUMNS) if columns["ID"] in header]
    if not sides:
        return []
    table = parse_results(path, lines, only=[name for columns in sides for name in columns.values()])
    return [_extract_variant_list(table, columns) for columns in sides]


def _extract_variant_list(
    table: ResultTable, columns: dict[str, str] = SINGLE_VARIANT_COLUMNS
) -> VariantList:
    present = {label: name for label, name in columns.items() if name in table.cells.columns}
    variants = table.cells.select(**present)
    variants = variants.with_columns(pl.exclude("ID").replace("NA", None), line=table.line_numbers)
    variants = variants.with_columns(pl.col("^A[12]$").replace(R_LOGICAL_ALLELES))
    if "POS" in present:
        variants = variants.with_columns(POS=pl.Series(table.parse_numbers(present["POS"]), nan_to_null=True))
    return _build_variant_list(table.path, variants)


def _build_variant_list(path: str | Path, variants: pl.DataFrame) -> VariantList:
    absent = {label: None for label in VARIANT_LABEL_COLUMNS if label not in variants.columns}
    labels = [pl.col(name).cast(SCREEN_SCHEMA.dtypes[name], strict=False) for name in VARIANT_LABEL_COLUMNS]
    variants = variants.with_columns(**absent).select(*labels, pl.col("line").cast(pl.Int64))
    return VariantList(path, variants.with_columns(path=pl.lit(str(path))))


def _concatenate_lists(lists: Sequence[VariantList]) -> VariantList:
    return VariantList(
        " and ".join(dict.fromkeys(str(each.path) for each in lists)),
        pl.concat([each.variants for each in lists]),
        summary_statistics_path=next(filter(None, (each.summary_statistics_path for each in lists)), None),
    )


def _tokenize_lines(lines: pl.DataFrame, split_on_commas: bool = False) -> pl.DataFrame:
    """Return `line` and a list of `tokens`, without comments, quotes or a header.

    An ID may contain a comma, so `split_on_commas` applies only to lines without white space.
    """
    text = pl.col("text").str.strip_chars(",;")
    if split_on_commas:
        text = pl.when(text.str.contains(r"\s")).then(text).otherwise(text.str.replace_all("[,;]", "\t"))
    token = pl.element().str.strip_chars(PUNCTUATION).replace("", None)
    tokens = text.str.extract_all(r"\S+").list.eval(token).list.drop_nulls()
    rows = lines.filter(~pl.col("text").str.starts_with("#")).select("line", tokens=tokens)
    rows = rows.filter(pl.col("tokens").list.len() > 0)
    has_header = len(rows) > 0 and rows["tokens"][0][0].casefold() in ID_HEADER_NAMES
    return rows.slice(1) if has_header else rows


def _parse_two_columns(path: str | Path, lines: pl.DataFrame, expected: str) -> pl.DataFrame:
    """Return the columns `line`, `first` and `second`, ignoring any further fields."""
    tokens = pl.col("tokens").list
    rows = _tokenize_lines(lines, split_on_commas=True)
    if len(short_rows := rows.filter(tokens.len() < 2)):
        problem = f"expected {expected}, but found only '{short_rows['tokens'][0][0]}'."
        raise make_file_error(path, problem, short_rows["line"][0])
    return rows.select("line", first=tokens.first(), second=tokens.get(1))
