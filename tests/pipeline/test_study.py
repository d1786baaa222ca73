"""Runs with several traits."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import gxg_cli
from gxg_cli.pipeline.outputs import make_file_name_parts
from gxg_cli.pipeline.pairs import PairAnalysis
from tests.helpers.cli import invoke_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"
SEARCH = ["limepi", "pairs", "--bfile", EXAMPLE_DIRECTORY / "cohort", "--pheno", "traits", "--top", 5]
SEARCH += ["--max-p", 0.002, "--background", "none"]
ANALYZED_TRAITS = ["PLANTED", "NOISE", "PARTIAL"]


@pytest.fixture(autouse=True)
def trait_file(tmp_path, monkeypatch):
    """A trait with the planted pair, two of noise on different samples, and a constant one."""
    monkeypatch.chdir(tmp_path)
    table = pl.read_csv(EXAMPLE_DIRECTORY / "cohort.pheno", separator="\t")
    noise = np.random.default_rng(14).normal(size=(2, len(table)))
    noise[1, :100] = np.nan
    table.select(
        *table.columns[:2],
        PLANTED=table.columns[2],
        PARTIAL=pl.Series(noise[1], nan_to_null=True),
        CONSTANT=1.5,
        NOISE=noise[0],
    ).write_csv("traits", separator="\t", null_value="NA")


def read_summary(name):
    return json.loads(Path(name).read_text())["values"]


def test_findings_span_traits_and_skip_constant_one(read_table):
    stderr = invoke_cli(*SEARCH, "--out", "r").stderr
    assert "Study-wide findings: 1 in 3 traits" in stderr
    summary, findings = read_summary("r.findings.json"), read_table(Path("r.findings.tsv"))
    assert summary["traits"]["name"] == ANALYZED_TRAITS
    assert list(summary["skipped_traits"]) == ["CONSTANT"] and "Trait skipped: CONSTANT" in stderr
    assert findings.select("TRAIT", "CALL", "ID1", "ID2").row(0) == (
        "PLANTED",
        "interaction",
        "snp526",
        "snp789",
    )
    assert set(findings["TRAIT"]) == set(ANALYZED_TRAITS) and findings["P_ADJ"].is_sorted()
    np.testing.assert_allclose(findings["P_ADJ_STUDY"], (3 * findings["P_ADJ"]).clip(0, 1), rtol=1e-4)
    assert (findings["Q_STUDY"] <= findings["P_ADJ_STUDY"]).all()


def test_combined_rows_equal_those_of_single_trait_runs(read_table):
    invoke_cli(*SEARCH, "--combine-traits", "--out", "all")
    expected_names = {
        f"all.{stem}.{suffix}" for stem in ("pairs", "cells", "findings") for suffix in ("tsv", "json")
    }
    assert {path.name for path in Path().glob("all*")} == {*expected_names, "all.pairs.log"}
    combined = Path("all.pairs.tsv").read_text()
    assert invoke_cli(*SEARCH, "--combine-traits").stdout == combined
    for name in ANALYZED_TRAITS:
        header, *lines = invoke_cli(*SEARCH, "--pheno-name", name).stdout.splitlines()
        assert lines and combined.startswith(f"{header}\tTRAIT\n")
        assert [line for line in combined.splitlines() if line.endswith(f"\t{name}")] == [
            f"{line}\t{name}" for line in lines
        ]


def test_api_concatenates_tables_of_all_traits():
    cohort = gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort", pheno="traits")
    in_memory, on_disk = (
        gxg_cli.scan_pairs(cohort, top=5, max_p=0.002, background="none", out=out) for out in (None, "r")
    )
    assert in_memory.table["TRAIT"].unique(maintain_order=True).to_list() == ANALYZED_TRAITS
    assert_frame_equal(in_memory.table, on_disk.table)
    assert_frame_equal(in_memory.read_table("findings"), on_disk.read_table("findings"))
    assert in_memory.summary["study_finding_count"] == 1


@pytest.mark.parametrize("flags", [[], ["--combine-traits"]])
def test_resume_keeps_findings_of_finished_traits(flags, monkeypatch):
    invoke_cli(*SEARCH, *flags, "--out", "expected")
    analyze_trait, analyzed_names = PairAnalysis.analyze_trait, []

    def analyze_until_last_trait(analysis, context):
        analyzed_names.append(context.cohort.trait_name)
        return sys.exit(143) if len(analyzed_names) == 3 else analyze_trait(analysis, context)

    monkeypatch.setattr(PairAnalysis, "analyze_trait", analyze_until_last_trait)
    invoke_cli(*SEARCH, *flags, "--out", "resumed", status=143)
    assert not Path("resumed.findings.tsv").exists()
    invoke_cli(*SEARCH, *flags, "--out", "resumed", "--resume")
    assert analyzed_names == [*ANALYZED_TRAITS, ANALYZED_TRAITS[-1]]
    assert_same_tables("resumed", "expected")


def test_merge_combines_traits_as_shards_were_asked_to():
    invoke_cli(*SEARCH, "--combine-traits", "--out", "expected")
    for number in (1, 2):
        invoke_cli(*SEARCH, "--combine-traits", "--parallel", number, 2, "--out", "merged")
    invoke_cli("merge", "merged")
    assert_same_tables("merged", "expected")


def assert_same_tables(prefix, expected_prefix):
    actual, expected = (
        {path.name.removeprefix(each): path.read_bytes() for path in Path().glob(f"{each}.*.tsv")}
        for each in (prefix, expected_prefix)
    )
    assert len(expected) >= 3 and actual == expected


def test_run_fails_if_every_trait_is_skipped():
    stderr = invoke_cli(*SEARCH, "--min-joint", 5000, "--out", "r", status=1).stderr
    assert "Error:" in stderr and not Path("r.findings.tsv").exists()


@given(st.lists(st.text("aA_2/\\.é\0 *", min_size=1) | st.just("é" * 300), unique=True))
def test_trait_names_give_distinct_safe_file_names(names):
    parts = make_file_name_parts(names)
    assert len({part.casefold() for part in parts}) == len(names)
    assert all(set(part).isdisjoint("/\\\0 *") and len(part.encode()) < 120 for part in parts)
