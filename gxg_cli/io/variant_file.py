"""The variant table of a fileset: a .bim or a .pvar, and the checks that all formats share."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gxg_cli.config import limits
from gxg_cli.errors import make_file_error
from gxg_cli.io.genotype_file import MAX_ALLELE_COUNT
from gxg_cli.io.line_blocks import iter_line_blocks, normalize_separators, split_columns
from gxg_cli.io.text import iter_numbered_lines
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.threads import map_on_threads

VARIANT_SCHEMA = pl.Schema(
    {"CHROM": pl.String, "POS": pl.Int64, "ID": pl.String, "ALT": pl.String, "REF": pl.String}
)
BIM_COLUMNS = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
BYTES_PER_VARIANT = 200  # In memory: labels, counts and indices.

# A block of lines, its column names, and whether further columns may follow.
type _VariantBlock = tuple[pl.DataFrame, list[str], bool]


def read_variants(path: Path, thread_count: int) -> pl.DataFrame:
    """Return the columns of `VARIANT_SCHEMA`. ALT is column 5 of a .bim; a .pvar may list several alleles."""

    def parse_block(block: _VariantBlock) -> pl.DataFrame:
        cells = split_columns(path, *block)
        return cells.with_columns(_parse_positions(path, cells)).select(VARIANT_SCHEMA.names())

    tables = list(map_on_threads(parse_block, _iter_variant_blocks(path), thread_count))
    if not tables:
        raise make_file_error(path, "it lists no SNPs. Make the fileset again.")
    return pl.concat(tables)


def read_autosome_count(path: Path) -> int | None:
    """Return the autosome count in the ##chrSet header line of a .pvar, or None if there is none."""
    return parse_autosome_count(line for _, line in iter_numbered_lines(path))


def parse_autosome_count(lines: Iterable[str]) -> int | None:
    """Return the autosome count in a ##chrSet line among the leading header `lines`, or None."""
    for line in lines:
        if not line.startswith("##"):
            break
        if match := re.match(r"##chrSet=<.*\b(?:autosomePairCt|haploidAutosomeCt)=(\d+)", line):
            return int(match[1])
    return None


def check_variant_count(variant_count: int, path: str | Path, resources: Resources) -> None:
    """Raise if `variant_count` exceeds the documented limit, or if the variant table cannot fit in memory."""
    limits.check_limit(
        limits.MAX_VARIANTS, variant_count, "SNPs", path, "Filter it with PLINK's --maf first."
    )
    resources.check_memory(BYTES_PER_VARIANT * variant_count, f"A table of {variant_count:,} SNPs")


def count_multiallelic_alleles(variants: pl.DataFrame, path: Path) -> dict[int, int]:
    """Return the allele count of each variant that has more than two alleles, by variant index."""
    counts = variants["ALT"].str.count_matches(",", literal=True).to_numpy() + 2
    limits.check_limit(MAX_ALLELE_COUNT, counts.max(), "alleles at one site", path, "Remove such sites.")
    indices = np.flatnonzero(counts > 2)
    return dict(zip(indices.tolist(), counts[indices].tolist(), strict=True))


def _iter_variant_blocks(path: Path) -> Iterator[_VariantBlock]:
    columns: list[str] = []
    has_header = False
    for block in map(normalize_separators, iter_line_blocks(path)):
        is_comment = block["text"].str.starts_with("#")
        if is_comment.any():
            headers = block.filter(pl.col("text").str.starts_with("#CHROM\t"))
            if not columns and len(headers):
                columns, has_header = _parse_header_columns(path, *headers.row(0)), True
            block = block.filter(~is_comment)
        if not block.is_empty():
            columns = columns or _infer_bim_columns(block["text"][0].split("\t"))
            yield block, columns, has_header


def _infer_bim_columns(cells: list[str]) -> list[str]:
    """Name a .bim's columns from its first row. CM is optional; columns after the sixth are unused."""
    if len(cells) == len(BIM_COLUMNS) - 1:
        return [name for name in BIM_COLUMNS if name != "CM"]
    allele = cells[4] if len(cells) > len(BIM_COLUMNS) else ""
    if allele.isdecimal() and len(allele) > 1:  # A position: an ID with a space has shifted the columns.
        return BIM_COLUMNS
    return BIM_COLUMNS + [f"COLUMN{number + 1}" for number in range(len(BIM_COLUMNS), len(cells))]


def _parse_header_columns(path: Path, line_number: int, header: str) -> list[str]:
    """Return the header's names, up to the last required one."""
    names = header.removeprefix("#").split("\t")
    if missing_names := [name for name in VARIANT_SCHEMA if name not in names]:
        raise make_file_error(
            path, f"the header lacks {', '.join(missing_names)}. Make the fileset again.", line_number
        )
    return names[: max(map(names.index, VARIANT_SCHEMA)) + 1]


def _parse_positions(path: Path, cells: pl.DataFrame) -> pl.Series:
    """Parse POS as floating point, because R writes 100000 as 1e+05."""
    numbers = cells["POS"].cast(pl.Float64, strict=False)
    positions = numbers.cast(pl.Int64, strict=False)
    is_invalid = (positions != numbers).fill_null(True)
    if is_invalid.any():
        line_number, text = cells.filter(is_invalid).select("line", "POS").row(0)
        raise make_file_error(
            path, f"the position '{text}' is not an integer. Write 0 if it is unknown.", line_number
        )
    return positions
