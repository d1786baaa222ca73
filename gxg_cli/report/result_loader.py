"""Loading of the tables under an output prefix, each with the run that wrote it.

The digests in a run's summary identify its tables. A table without a matching digest was edited, or is from
release 0.1.0, or from another run: it is attributed to a run only if its content agrees with that run's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from gxg_cli.data.schemas.pairs import FINDING_SCHEMA, PAIR_SCHEMA_WITH_GENES
from gxg_cli.errors import make_file_error
from gxg_cli.report.provenance import LoadedTable, Run, TableFile, find_table_file, read_legacy_run
from gxg_cli.report.results import (
    AnalysisResults,
    GenePairResults,
    PairResults,
    ScreenResults,
    sort_by_p_value,
)
from gxg_cli.report.study import ANALYSIS_STEMS, Study
from gxg_cli.report.tables import TABLE_FORMATS, read_table

# Logs of release 0.1.0 and spreadsheets round their values.
NEG_LOG10_P_TOLERANCE = 0.01
BIC_TOLERANCE = 0.1
RELATIVE_TOLERANCE = 1e-5
FINDING_DTYPES = {
    name: dtype
    for name, dtype in FINDING_SCHEMA.dtypes.items()
    if name not in (*PAIR_SCHEMA_WITH_GENES.columns, "TRAIT")
}


@dataclass(frozen=True)
class PrefixResults:
    """The analyses under one prefix. `stale_paths` are the tables left over from other runs."""

    pairs: PairResults | None
    genes: list[GenePairResults]
    screen: ScreenResults | None
    stale_paths: list[Path]

    @property
    def analyses(self) -> list[AnalysisResults]:
        """The analyses that have tables, in the order of the page."""
        return [analysis for analysis in (self.pairs, *self.genes, self.screen) if analysis]

    @property
    def runs(self) -> list[Run]:
        """The distinct runs of `analyses`. All tables without a summary count as one run."""
        runs = [analysis.run for analysis in self.analyses]
        return [run for index, run in enumerate(runs) if run not in runs[:index]]

    @property
    def has_joint_screen(self) -> bool:
        """Whether the screen is the first stage of the pair scan."""
        return bool(self.pairs and self.screen and self.pairs.run == self.screen.run)


def load_results(prefix: str, parents: Sequence[tuple[Study, str]] = ()) -> PrefixResults:
    """Load the tables under `prefix`. `parents` are the trait's studies, each with its `file_part` there."""
    tables: dict[str, LoadedTable] = {}
    for study, file_part in parents:
        tables |= study.select_trait_tables(file_part)
    combined_stems = {stem for study, _ in parents for stem in study.combined_stems}
    for log_stem, stems in ANALYSIS_STEMS.items():
        for stem in set(stems) - combined_stems:
            if table := _read_trait_table(prefix, stem, log_stem):
                tables[stem] = table
    stale_paths: list[Path] = []
    if pairs := _build_pair_results(tables, stale_paths):
        pair_study = next((study for study, _ in parents if study.has_findings), None)
        pairs = _add_findings(pairs, prefix, pair_study, stale_paths)
    genes, screen = [], None
    if "pathgxg" in tables:
        genes.append(_build_gene_pair_fit(*tables["pathgxg"], tables.get("tuning"), stale_paths))
    if "gene_pairs" in tables:
        genes.append(GenePairResults([tables["gene_pairs"][0]], sort_by_p_value(tables["gene_pairs"][1])))
    if "screen" in tables:
        file, variants = tables["screen"][0], tables["screen"][1].drop_nulls("P")
        run = file.run if "screen" in combined_stems else _find_screen_run(prefix, file, variants, pairs)
        is_own_command = run.path is not None and "search" not in run.summary.values
        if pairs and pairs.run.path and run != pairs.run and not is_own_command:
            stale_paths.append(file.path)
        else:
            screen = ScreenResults([file.with_run(run)], variants)
    return PrefixResults(pairs, genes, screen, stale_paths)


def _read_trait_table(prefix: str, stem: str, log_stem: str) -> LoadedTable | None:
    """Read the table `stem`, unless it is absent or is the combined table of a study."""
    if not (file := find_table_file(prefix, stem, log_stem)) or "traits" in file.run.summary.values:
        return None
    rows = read_table(file.path, stem)
    if "TRAIT" in rows.columns and rows["TRAIT"].n_unique() > 1:
        raise make_file_error(file.path, "it holds several traits. Restore the .json files of its run.")
    return file, rows


def _build_pair_results(tables: dict[str, LoadedTable], stale_paths: list[Path]) -> PairResults | None:
    if not tables.keys() & {"pairs", "cells"}:
        return None
    cell_file, cells = tables.get("cells", (None, None))
    pair_file, rows = tables.get("pairs") or tables["cells"]
    if "pairs" not in tables:
        rows = rows.drop("OBS_CT", "SE", "P_RANK_NORMAL")
        optional_columns = TABLE_FORMATS["pairs"].optional_columns
        rows = rows.with_columns(**{name: None for name in optional_columns if name not in rows.columns})
    key = _make_pair_key(rows)
    rows = sort_by_p_value(rows).with_columns(key=key).unique("key", keep="first", maintain_order=True)
    if pair_file.is_modified and _exceeds_recorded_counts(rows, pair_file.run):
        pair_file = pair_file.with_run(Run())
    if cell_file is None or cells is None:
        return PairResults([pair_file], rows, {})
    cells = cells.with_columns(key=key)
    if not (cell_file.may_belong_to(pair_file.run) and _have_equal_p_values(rows, cells)):
        stale_paths.append(cell_file.path)
        is_replaced = pair_file.is_modified and cell_file.is_output_of(pair_file.run)
        return PairResults([pair_file.with_run(Run()) if is_replaced else pair_file], rows, {})
    files = (
        [pair_file] if pair_file.path == cell_file.path else [pair_file, cell_file.with_run(pair_file.run)]
    )
    return PairResults(
        files, rows, {key: group for (key,), group in cells.group_by("key", maintain_order=True)}
    )


def _add_findings(
    pairs: PairResults, prefix: str, study: Study | None, stale_paths: list[Path]
) -> PairResults:
    """Return `pairs` with the intervals, genes and main effects of the findings table, or with nulls."""
    file = study.files[0] if study else find_table_file(prefix, "findings", "pairs")
    if study:
        is_same_run = study.summary.get("run_id") == pairs.summary.get("run_id")
        findings = study.findings.filter(TRAIT=pairs.summary.get("trait_name", ""))
    elif file:
        findings = read_table(file.path, "findings")
        is_legacy = pairs.run.path is not None and not pairs.summary.files  # It wrote no findings table.
        is_same_run = file.may_belong_to(pairs.run) and not is_legacy and findings["TRAIT"].n_unique() <= 1
    if file:
        findings = findings.with_columns(key=_make_pair_key(pairs.rows)).unique(
            "key", keep="first", maintain_order=True
        )
        if is_same_run and _have_equal_p_values(pairs.rows, findings):
            columns = findings.select("key", *FINDING_DTYPES, is_finding=True)
            rows = pairs.rows.join(columns, "key", how="left", maintain_order="left")
            return PairResults([*pairs.files, file], rows, pairs.cells, has_findings=True)
        stale_paths.append(file.path)
    null_columns = {name: pl.lit(None, dtype) for name, dtype in FINDING_DTYPES.items()}
    return replace(pairs, rows=pairs.rows.with_columns(**null_columns))


def _make_pair_key(rows: pl.DataFrame) -> pl.Expr:
    """Return an expression that identifies an unordered variant pair, with alleles if `rows` has them."""
    has_alleles = all(column.count() for column in rows["A1_1", "A2_1", "A1_2", "A2_2"])
    column_prefixes = ["CHROM", "POS", "ID", *["A1_", "A2_"] * has_alleles]
    variant_keys = [
        pl.concat_str([name + side for name in column_prefixes], separator="\t", ignore_nulls=True)
        for side in "12"
    ]
    return pl.concat_str(pl.min_horizontal(variant_keys), pl.max_horizontal(variant_keys), separator="\n")


def _exceeds_recorded_counts(rows: pl.DataFrame, run: Run) -> bool:
    """Return True if `rows` has more tested pairs or interactions than `run` wrote."""
    interaction_count = rows.filter(CALL="interaction")["CLUMP"].n_unique()
    return bool(
        rows["P"].count() > run.summary.get("row_count", math.inf)
        or interaction_count > run.summary.get("interaction_count", math.inf)
    )


def _have_equal_p_values(rows: pl.DataFrame, other_rows: pl.DataFrame) -> bool:
    """Return True unless a pair has different P values in the two tables."""
    shared = rows.select("key", "P").join(other_rows.select("key", other="P"), "key")
    is_equal = pl.col("P").is_close("other", abs_tol=NEG_LOG10_P_TOLERANCE, rel_tol=RELATIVE_TOLERANCE)
    return shared.filter(pl.col("P").is_finite(), pl.col("other").is_finite(), ~is_equal).is_empty()


def _find_screen_run(prefix: str, file: TableFile, variants: pl.DataFrame, pairs: PairResults | None) -> Run:
    """Return the run that wrote a screen table: a screen of its own, or the first stage of a pair scan."""
    # Release 0.1.0 describes the screen of a pair scan in the log of that scan.
    pair_run = pairs.run if pairs else read_legacy_run(Path(f"{prefix}.pairs.log"))
    is_pair_run_excluded = file.is_output_of(file.run) or bool(file.is_modified and pair_run.summary.files)
    candidates = (
        [file.run] if is_pair_run_excluded and not file.is_output_of(pair_run) else [pair_run, file.run]
    )
    return next(
        (run for run in candidates if file.is_output_of(run) or _agrees_with_screen(variants, run)), Run()
    )


def _agrees_with_screen(variants: pl.DataFrame, run: Run) -> bool:
    """Return True if `variants` can be a subset of the rows of the screen that `run` describes."""
    if (best_neg_log10_p := run.summary.get("best_variant_neg_log10_p")) is None:
        return False
    tolerance = NEG_LOG10_P_TOLERANCE + RELATIVE_TOLERANCE * best_neg_log10_p
    excess = pl.col("P") - best_neg_log10_p
    best_rows = variants.filter(ID=run.summary["best_variant_id"])
    is_subset = len(variants) < run.summary["tested_variant_count"]
    has_best_variant = len(best_rows.filter((excess.abs() <= tolerance) | pl.col("P").is_infinite())) > 0
    return (
        len(variants) <= run.summary["tested_variant_count"]
        and variants.filter(pl.col("P").is_finite(), excess > tolerance).is_empty()
        and (has_best_variant or (is_subset and best_rows.is_empty()))
    )


def _build_gene_pair_fit(
    file: TableFile, terms: pl.DataFrame, tuning_table: LoadedTable | None, stale_paths: list[Path]
) -> GenePairResults:
    terms = sort_by_p_value(terms)
    pair_terms, gene_terms = terms.filter(TERM="pair"), terms.filter(pl.col("TERM") != "pair")
    if tuning_table:
        tuning_file, tuning = tuning_table
        if tuning_file.may_belong_to(file.run) and _has_recorded_bic(tuning, file):
            return GenePairResults([file, tuning_file.with_run(file.run)], pair_terms, gene_terms, tuning)
        stale_paths.append(tuning_file.path)
    return GenePairResults([file], pair_terms, gene_terms)


def _has_recorded_bic(tuning: pl.DataFrame, term_file: TableFile) -> bool:
    """Return True unless the chosen model of `tuning` differs from that of the run."""
    bic = term_file.run.summary.get("bic")
    return bic is None or all(
        math.isclose(value, bic, abs_tol=BIC_TOLERANCE, rel_tol=RELATIVE_TOLERANCE)
        for value in tuning.filter(CHOSEN=1)["BIC"].drop_nulls()
    )
