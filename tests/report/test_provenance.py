"""Attribution of tables to runs: edited tables, leftovers of other runs, and results of release 0.1.0."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import gxg_cli
from gxg_cli.io.run_log import read_legacy_log
from gxg_cli.report.result_loader import load_results
from tests.helpers.cli import invoke_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"
LEGACY_DIRECTORY = Path(__file__).parent / "release_0_1_0"  # Written by that release; never regenerated.
PAIR_SUFFIXES = [
    f"{stem}.{extension}"
    for stem in ("pairs", "cells", "screen", "findings")
    for extension in ("tsv", "json")
]
GENE_SUFFIXES = ["pathgxg.tsv", "pathgxg.json", "tuning.tsv", "tuning.json"]


def load_other_cohort():
    """Return the trait of `example_prefix` on another scale, so that the same pairs have other P values."""
    return gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort", transform="rank-normal")


@pytest.fixture(scope="module")
def other_prefix(tmp_path_factory):
    prefix, cohort = tmp_path_factory.mktemp("other") / "run", load_other_cohort()
    gxg_cli.scan_pairs(cohort, out=prefix)
    genes = tmp_path_factory.mktemp("genes") / "genes.txt"
    genes.write_text("GENE1\nGENE14\nGENE32\n")
    gxg_cli.fit_gene_pairs(cohort, gene_map=EXAMPLE_DIRECTORY / "pathways.genes", genes=genes, out=prefix)
    return prefix


def get_stale_names(prefix):
    return [path.name for path in load_results(str(prefix)).stale_paths]


@pytest.mark.parametrize("extensions", [["tsv"], ["tsv", "json"]])
@pytest.mark.parametrize("stem", ["cells", "screen", "findings", "tuning"])
def test_table_of_another_run_is_left_out(copy_example_files, other_prefix, stem, extensions):
    prefix = copy_example_files(*PAIR_SUFFIXES, *GENE_SUFFIXES)
    assert get_stale_names(prefix) == []
    for extension in extensions:
        shutil.copy(f"{other_prefix}.{stem}.{extension}", prefix.parent)
    results = load_results(str(prefix))
    assert [path.name for path in results.stale_paths] == [f"run.{stem}.tsv"]
    loaded = {
        "cells": results.pairs.cells or None,
        "screen": results.screen,
        "findings": results.pairs.has_findings or None,
        "tuning": results.genes[0].tuning,
    }
    assert [name for name, value in loaded.items() if value is None] == [stem]


def test_screen_left_by_earlier_scan_is_not_shown(copy_example_files, render_report):
    prefix = copy_example_files(*PAIR_SUFFIXES)
    gxg_cli.scan_pairs(load_other_cohort(), all_pairs=True, out=prefix)
    page = render_report(prefix)
    assert "Left out as the output of another run: run.screen.tsv" in page.text
    assert "Single-SNP screen" not in page.text


def test_separate_screen_is_labeled_and_not_linked_to_pairs(copy_example_files, render_report):
    prefix = copy_example_files(*PAIR_SUFFIXES)
    gxg_cli.screen_variants(load_other_cohort(), out=prefix)
    page = render_report(prefix)
    assert "These are 2 separate runs" in page.text
    assert "Single-SNP screen Run 2: PHENO1" in page.text
    assert "in an interaction" not in page.get_plot_texts("Manhattan")


def test_replaced_pair_table_loses_the_summary(copy_example_files, other_prefix):
    prefix = copy_example_files("pairs.tsv", "pairs.json", "cells.tsv", "cells.json")
    shutil.copy(f"{other_prefix}.pairs.tsv", prefix.parent)
    pairs = load_results(str(prefix)).pairs
    assert (pairs.run.path, pairs.cells) == (None, {})


def test_resaved_tables_open_with_caution(copy_example_files, render_report):
    prefix = copy_example_files(*PAIR_SUFFIXES, *GENE_SUFFIXES)
    paths = list(prefix.parent.glob("*.tsv"))
    for path in paths:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    page = render_report(prefix)
    assert all(f"{path.name} differs from the file that the run wrote" in page.text for path in paths)
    assert "Left out" not in page.text and "of 50 anchor SNPs" in page.text
    assert "in an interaction" in page.get_plot_texts("Manhattan")


def test_renamed_and_compressed_tables_are_unmodified(example_prefix, tmp_path):
    for suffix in PAIR_SUFFIXES:
        content = Path(f"{example_prefix}.{suffix}").read_bytes()
        if suffix.endswith("tsv"):
            suffix, content = f"{suffix}.gz", gzip.compress(content)
        (tmp_path / f"renamed.{suffix}").write_bytes(content)
    results = load_results(str(tmp_path / "renamed"))
    assert results.has_joint_screen
    assert [file.is_modified for analysis in results.analyses for file in analysis.files] == [False] * 4


def test_damaged_summary_is_named(copy_example_files):
    prefix = copy_example_files("pairs.tsv")
    Path(f"{prefix}.pairs.json").write_text('{"values": ')
    assert "run.pairs.json: it is not a run summary" in invoke_cli("report", prefix, status=1).stderr


@pytest.mark.parametrize("leftover_suffixes", [[], PAIR_SUFFIXES + GENE_SUFFIXES])
def test_report_opens_results_of_first_release(copy_example_files, render_report, leftover_suffixes):
    prefix = copy_example_files(*leftover_suffixes)
    shutil.copytree(LEGACY_DIRECTORY, prefix.parent, dirs_exist_ok=True)
    page = render_report(prefix)
    for expected_text in (
        "PHENO1 in 2,000 samples, at 57 SNPs",
        "1 interaction found",
        "6 genes made 15 pairs",
    ):
        assert expected_text in page.text
    assert get_stale_names(prefix) == ["run.findings.tsv"] * bool(leftover_suffixes)
    assert "differs" not in page.text and "The table holds" not in page.text
    assert "in an interaction" in page.get_plot_texts("Manhattan")
    assert "chosen model" in page.get_plot_texts("BIC")


def test_legacy_screen_of_another_run_is_left_out(other_prefix, tmp_path):
    shutil.copytree(LEGACY_DIRECTORY, tmp_path, dirs_exist_ok=True)
    shutil.copy(f"{other_prefix}.screen.tsv", tmp_path)
    assert get_stale_names(tmp_path / "run") == ["run.screen.tsv"]


def test_legacy_log_has_the_keys_and_values_of_a_current_summary(tmp_path):
    variant_list = tmp_path / "snps.txt"
    variant_list.write_text("".join(f"snp{number}\n" for number in [*range(510, 541), *range(775, 801)]))
    cohort = gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort", extract=variant_list)
    current = gxg_cli.scan_pairs(cohort).summary
    legacy = read_legacy_log(LEGACY_DIRECTORY / "run.pairs.log")
    assert set(legacy.values) <= set(current.values)
    for key in ("trait_name", "is_binary", "covariate_names", "variant_count", "search", "pair_count"):
        assert legacy[key] == current[key], key


def test_background_lines_of_legacy_shards_are_converted(copy_example_files, render_report):
    prefix = copy_example_files("pairs.tsv", "pairs.json")
    path = Path(f"{prefix}.pairs.json")
    data = json.loads(path.read_text())
    del data["values"]["background"], data["values"]["pair_inflation_before"]
    data["messages"] += [
        [10, "Inflation before: 3.10"],
        [30, "Warning: P values may be too small: lambda is"],
    ]
    path.write_text(json.dumps(data))
    assert "The pair tests are inflated, so P is too small: λ is 3.10" in render_report(prefix).text
