"""The results of several traits under one output prefix."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from gxg_cli.report.provenance import LoadedTable, Run, find_table_file, read_legacy_run, read_run
from gxg_cli.report.results import AnalysisResults, sort_by_p_value
from gxg_cli.report.tables import read_table
from gxg_cli.runtime.summary import RunWarning

# The stems of the tables that each analysis can combine over traits, by the stem of its main table.
ANALYSIS_STEMS = {
    "pairs": ("pairs", "cells"),
    "pathgxg": ("pathgxg", "tuning"),
    "gene_pairs": ("gene_pairs",),
    "screen": ("screen",),
}
TRAIT_SCHEMA: dict[str, Any] = {
    "name": pl.String,
    "file_part": pl.String,
    "is_binary": pl.Boolean,
    "sample_count": pl.Int64,
    "inflation": pl.Float64,
    "finding_count": pl.Int64,
    "warning_codes": pl.List(pl.String),
    "run_id": pl.String,
}


@dataclass(frozen=True)
class Study(AnalysisResults):
    """A run on several traits that has a summary of its own: a pair scan, or any with combined tables.

    `stem` is that of the analysis. The first of `files` is the findings table if the analysis has one.
    """

    prefix: str
    stem: str

    @property
    def combined_stems(self) -> tuple[str, ...]:
        """The stems of the tables that hold all traits."""
        return ANALYSIS_STEMS[self.stem] if self.summary.options.get("combine_traits") else ()

    @property
    def has_findings(self) -> bool:
        """Whether the run has the table of `findings` and `interactions`."""
        return self.stem == "pairs"

    def has_trait(self, file_part: str) -> bool:
        """Return True if the run analyzed the trait whose files are PREFIX.`file_part`.*."""
        return file_part in self.summary["traits"]["file_part"]

    @cached_property
    def findings(self) -> pl.DataFrame:
        """The findings table, sorted by P value."""
        return sort_by_p_value(read_table(self.files[0].path, "findings"))

    @cached_property
    def interactions(self) -> pl.DataFrame:
        """The findings called `interaction`, by P_ADJ_STUDY, with the column `is_study_wide`."""
        rows = self.findings.filter(CALL="interaction").with_columns(
            is_study_wide=(pl.col("P_ADJ_STUDY") >= self.alpha_threshold).fill_null(False)
        )
        return rows.sort("P_ADJ_STUDY", descending=True, nulls_last=True, maintain_order=True)

    @cached_property
    def traits(self) -> pl.DataFrame:
        """The traits, in `TRAIT_SCHEMA`; those with the best or the most findings come first."""
        fields = self.summary["traits"]
        rows = [
            _build_trait_row(self.stem, self._get_trait_values(index)) for index in range(len(fields["name"]))
        ]
        if not self.has_findings:
            return _sort_by_finding_count(rows)
        ranks = self.interactions.select(name="TRAIT").unique(maintain_order=True).with_row_index("rank")
        traits = pl.DataFrame(rows, TRAIT_SCHEMA).join(ranks, "name", how="left", maintain_order="left")
        return traits.sort("rank", nulls_last=True, maintain_order=True).drop("rank")

    @cached_property
    def _combined_tables(self) -> dict[str, LoadedTable]:
        files = {stem: find_table_file(self.prefix, stem, self.stem) for stem in self.combined_stems}
        return {
            stem: (file, read_table(file.path, stem))
            for stem, file in files.items()
            if file and file.may_belong_to(self.run)
        }

    def select_trait_tables(self, file_part: str) -> dict[str, LoadedTable]:
        """Return one trait's rows of each combined table, with what the summary says of that trait."""
        values = self._get_trait_values(self.summary["traits"]["file_part"].index(file_part))
        warnings = [RunWarning(code, code.replace("_", " ")) for code in values["warning_codes"]]
        run = Run(replace(self.summary, values=values, warnings=warnings), self.run.path)
        return {
            stem: (file.with_run(run), rows.filter(TRAIT=values["name"]))
            for stem, (file, rows) in self._combined_tables.items()
            if "TRAIT" in rows.columns
        }

    def _get_trait_values(self, index: int) -> dict[str, Any]:
        fields = self.summary["traits"].items()
        values = {key: column[index] for key, column in fields if column[index] is not None}
        return values | {
            "trait_name": values["name"],
            "run_id": self.summary.get("run_id"),
            "screen_test" if self.stem == "screen" else "pair_test": self.summary.options.get("test"),
        }


def load_studies(prefix: str) -> list[Study]:
    """Return the studies that have the output prefix `prefix`, without reading their tables."""
    studies = []
    for stem in ANALYSIS_STEMS:
        table_stem = "findings" if stem == "pairs" else stem
        if "traits" in read_run(Path(f"{prefix}.{table_stem}.json")).summary.values:
            file = find_table_file(prefix, table_stem, stem)
            if file and "traits" in file.run.summary.values:
                studies.append(Study([file], prefix, stem))
    return studies


def find_parent_studies(prefix: str) -> list[tuple[Study, str]]:
    """Return each study in which `prefix` is that of one trait, with the trait's part of the file name."""
    name = Path(f"{prefix}.x").name.removesuffix(".x")
    file_parts = [name[dot.end() :] for dot in re.finditer(r"\.", name)]
    return [
        (study, file_part)
        for file_part in file_parts
        for study in load_studies(prefix.removesuffix(f".{file_part}"))
        if study.has_trait(file_part)
    ]


def list_tables(prefix: str) -> dict[str, set[str]]:
    """Return the stems of the tables PREFIX.<part>.<stem>.tsv by part, and of PREFIX.<stem>.tsv under ""."""
    directory, name = Path(f"{prefix}.").parent, Path(f"{prefix}.x").name.removesuffix(".x")
    pattern = re.compile(rf"{re.escape(name)}\.(?:(.+)\.)?({'|'.join(ANALYSIS_STEMS)}|cells)\.tsv(?:\.gz)?")
    stems_by_part = defaultdict(set)
    for path in sorted(directory.iterdir()) if directory.is_dir() else []:
        if match := pattern.fullmatch(path.name):
            stems_by_part[match[1] or ""].add(match[2])
    return dict(stems_by_part)


def load_trait_tables(
    prefix: str, stems_by_part: dict[str, set[str]], ignored_stems: Collection[str]
) -> dict[str, pl.DataFrame]:
    """Return, by stem, the traits that have such a table, in `TRAIT_SCHEMA` and with the most findings first.

    Only the summaries are read. `ignored_stems` are those of the analyses that a `Study` describes.
    """
    rows_by_stem: dict[str, list[dict[str, Any]]] = {stem: [] for stem in ANALYSIS_STEMS}
    for part, stems in stems_by_part.items():
        for stem in stems.intersection(ANALYSIS_STEMS) if part else ():
            if stem in ignored_stems:
                continue
            log_path = Path(f"{prefix}.{part}.{stem}.log")
            if stem == "screen" and "pairs" in stems and not log_path.exists():
                continue  # The first stage of a pair scan.
            run = read_legacy_run(log_path)
            summary = (run if run.path else read_run(log_path.with_suffix(".json"))).summary
            codes = [warning.code for warning in summary.warnings]
            rows_by_stem[stem].append(
                _build_trait_row(stem, summary.values | {"file_part": part, "warning_codes": codes})
            )
    return {stem: _sort_by_finding_count(rows) for stem, rows in rows_by_stem.items() if rows}


def _sort_by_finding_count(rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(rows, TRAIT_SCHEMA).sort("finding_count", descending=True, maintain_order=True)


def _build_trait_row(stem: str, values: dict[str, Any]) -> dict[str, Any]:
    is_screen = stem == "screen"
    pair_inflation = values.get("pair_inflation_after") or values.get("pair_inflation_before")
    return {key: values.get(key) for key in TRAIT_SCHEMA} | {
        "name": values.get("trait_name", values["file_part"]),
        "inflation": values.get("screen_inflation") if is_screen else pair_inflation,
        "finding_count": values.get("significant_variant_count" if is_screen else "interaction_count"),
        "run_id": values.get("run_id", values.get("command")),
    }
