"""Single-SNP association results of other programs: GWAS Catalog, regenie, SAIGE, BOLT-LMM, GEMMA, PLINK."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.errors import make_file_error
from gxg_cli.io.fields import WHITESPACE, find_delimiters, split_fields, split_line
from gxg_cli.io.result_reader import ResultTable

# The lowercase header names of each column, in order of preference.
COLUMN_ALIASES = {
    "ID": ("hm_rsid", "rsid", "rs_id", "id", "snp", "rs", "markerid", "snpid", "markername", "variant_id"),
    "CHROM": ("hm_chrom", "chromosome", "chrom", "chr"),
    "POS": ("hm_pos", "base_pair_location", "pos", "bp", "ps", "genpos"),  # BOLT-LMM's GENPOS is in morgans.
    "P": (
        "p_bolt_lmm", "p_bolt_lmm_inf", "p_linreg", "p_wald", "p_lrt", "p_score",
        "p_value", "p.value", "p-value", "pvalue", "pval", "p",
    ),
    "NEG_LOG10_P": ("neg_log_10_p_value", "neg_log10_p", "log10p", "log10_p"),
    "TEST": ("test",),
}  # fmt: skip
ALLELE_ALIASES = (
    ("hm_effect_allele", "hm_other_allele"),
    ("effect_allele", "other_allele"),
    ("alt", "ref"),
    ("allele1", "allele0"),
    ("allele2", "allele1"),
    ("a1", "a2"),
)
MISSING_TEXT = ("", ".", "#NA", "nan", "NaN", "-nan")
ADDITIVE_TEST = "ADD"


@dataclass(frozen=True)
class SummaryStatisticsHeader:
    """The header line of summary statistics. `column_indices` has the column names of a screen table."""

    line_number: int
    text: str
    delimiter: str
    column_count: int
    column_indices: dict[str, int]


def detect_summary_statistics(block: pl.DataFrame) -> SummaryStatisticsHeader | None:
    """Return the header if the first `block` of a file is another program's table of SNPs and P values."""
    for line_number, text in block.filter(~pl.col("text").str.starts_with("##")).head(1).rows():
        for delimiter in find_delimiters(text):
            names = [name.removeprefix("#").removeprefix("X.") for name in split_line(text, delimiter)]
            indices = _find_column_indices([name.lower() for name in names])
            has_variants = "ID" in indices or {"CHROM", "POS", "A1"} <= indices.keys()
            if has_variants and indices.keys() & {"P", "NEG_LOG10_P"} and not _is_screen_header(names):
                return SummaryStatisticsHeader(line_number, text, delimiter, len(names), indices)
    return None


def _is_screen_header(names: list[str]) -> bool:
    has_latent_column = any(name.endswith(("_LATENT", "_MARGINAL")) for name in names)
    return has_latent_column or set(names) <= {"", *SCREEN_SCHEMA.columns}


def _find_column_indices(names: list[str]) -> dict[str, int]:
    indices = {
        column: names.index(alias)
        for column, aliases in COLUMN_ALIASES.items()
        if (alias := next((alias for alias in aliases if alias in names), None))
    }
    for first, second in ALLELE_ALIASES:
        if first in names and second in names:
            return indices | {"A1": names.index(first), "A2": names.index(second)}
    return indices


def read_summary_statistics(
    path: str | Path, header: SummaryStatisticsHeader, raw_blocks: Iterable[pl.DataFrame]
) -> ResultTable:
    """Return the columns of `header.column_indices`, with NA for missing values and "." for missing IDs.

    Of several rows for each SNP, as PLINK writes for covariates, keep the additive or else the first test.
    """
    parts, test_name = [], None
    for block in raw_blocks:
        is_row = (pl.col("text") != header.text) & ~pl.col("text").str.contains(r"^(#[^N]|[\s,;]*$)")
        cells = _extract_cells(path, header, block.filter(is_row))
        if "TEST" in cells.columns:
            if test_name is None and len(cells):
                test_name = ADDITIVE_TEST if ADDITIVE_TEST in cells["TEST"] else cells["TEST"][0]
            cells = cells.filter(pl.col("TEST").eq_missing(test_name)).drop("TEST")
        parts.append(cells)
    cells = pl.concat(parts)
    cells = cells.with_columns(ID=pl.col("ID").replace("NA", ".") if "ID" in cells.columns else pl.lit("."))
    return ResultTable(path, cells.drop("line"), cells["line"].cast(pl.Int64).to_numpy())


def _extract_cells(path: str | Path, header: SummaryStatisticsHeader, block: pl.DataFrame) -> pl.DataFrame:
    fields = split_fields(block["text"], header.delimiter)
    if len(invalid_rows := (fields.list.len() != header.column_count).arg_true()):
        row = invalid_rows[0]
        hint = "an empty field" if header.delimiter == WHITESPACE else "a wrong delimiter"
        raise make_file_error(
            path,
            f"found {len(fields[row])} columns, but the header has {header.column_count}. Check for {hint} "
            "or a truncated file.",
            block["line"][row],
        )
    columns = {name: fields.list.get(index) for name, index in header.column_indices.items()}
    # Copy the text, so that the cells do not keep the whole block in memory.
    cells = pl.DataFrame(columns).select(pl.all().replace(MISSING_TEXT, "NA") + "")
    alleles = [pl.col(name).str.to_uppercase() for name in ("A1", "A2") if name in columns]
    p_values = pl.col("^(NEG_LOG10_)?P$").str.replace(
        ",", ".", literal=True
    )  # A spreadsheet's decimal comma.
    return cells.with_columns(*alleles, p_values, block["line"])
