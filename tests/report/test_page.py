import gzip
import os
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import gxg_cli
from gxg_cli.io.output_signatures import is_gxg_output
from gxg_cli.io.result_reader import read_results
from gxg_cli.report.page import MAX_CARD_COUNT
from gxg_cli.report.tables import TABLE_FORMATS, read_table
from tests.helpers.cli import invoke_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"
EXAMPLE_STEMS = ("screen", "pairs", "cells", "findings", "pathgxg", "tuning")


def filter_lines(path, predicate):
    """Keep the lines of `path` for which `predicate(line_number, fields)` is true; numbering is 1-based."""
    lines = Path(path).read_text().splitlines(keepends=True)
    Path(path).write_text(
        "".join(line for line_number, line in enumerate(lines, 1) if predicate(line_number, line.split("\t")))
    )


def test_summary_describes_input_and_findings(example_page):
    summary_text = example_page.text.partition("Pairs that tag")[0]
    for expected_text in (
        "2,000 samples, at 1,000 SNPs",
        "1 interaction found",
        "snp526 × snp789, with P = 4.9 × 10^−41",
        "of 50 anchor SNPs",
        "2 interacting gene pairs",
        "GENE14 × GENE32",
        "40 genes from 20 pathways made 780 pairs",
    ):
        assert expected_text in summary_text
    assert summary_text.count("tests are not inflated") == 3
    assert "Caution" not in summary_text


def test_report_contains_all_plots(example_page):
    assert len(example_page.plots) == 8
    assert {"snp526", "snp789", "Chromosome"} <= set(example_page.get_plot_texts("Manhattan"))
    assert {"8", "14", "interaction"} <= set(example_page.get_plot_texts("Genome map"))
    assert {"GENE14", "GENE32", "GENE25", "7", "11"} <= set(example_page.get_plot_texts("Network"))
    assert "Observed −log₁₀ P" in example_page.get_plot_texts("sampled pairs")
    assert "chosen model" in example_page.get_plot_texts("BIC")


def test_heatmap_matches_cells_table(example_prefix, example_page, read_table):
    cells = read_table(Path(f"{example_prefix}.cells.tsv")).head(9)
    texts = [text.replace("−", "-") for text in example_page.get_plot_texts("snp526 × snp789")]
    displayed_cells = [
        (texts[index - 1], text) for index, text in enumerate(texts) if text.startswith("n = ")
    ]
    assert displayed_cells == [
        (f"{mean:.2f}", f"n = {count}") for mean, count in cells["MEAN", "OBS_CT"].rows()
    ]


def test_report_has_no_external_resources(example_page):
    targets = re.findall(r'(?:src|href)="([^"]{0,20})', example_page.path.read_text())
    assert all(target.startswith(("#", "data:image/svg+xml")) for target in targets)
    assert not example_page.tags & {"script", "link", "iframe"}


@pytest.mark.parametrize(
    ("figure_format", "magic_bytes"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")]
)
def test_saved_figures_are_byte_reproducible(copy_example_files, render_report, figure_format, magic_bytes):
    prefix = copy_example_files("pairs.tsv", "cells.tsv")
    contents = []
    for _ in range(2):
        page = render_report(prefix, "--figures", figure_format)
        contents.append(
            {path.name: path.read_bytes() for path in [page.path, *prefix.parent.glob(f"*.{figure_format}")]}
        )
    assert contents[0] == contents[1]
    assert set(contents[0]) == {"run.html", f"run.map.{figure_format}", f"run.clump1.{figure_format}"}
    assert contents[0][f"run.clump1.{figure_format}"].startswith(magic_bytes)
    assert is_gxg_output(prefix.parent / f"run.clump1.{figure_format}")


def test_report_command_prints_output_paths_to_stderr(copy_example_files):
    prefix = copy_example_files("pairs.tsv", "pairs.json")
    process = invoke_cli("report", prefix.name, "--figures", "svg", cwd=prefix.parent)
    assert process.stdout == ""
    assert "run.html" in process.stderr and "run.map.svg" in process.stderr
    assert "There is no other.pairs.tsv" in invoke_cli("report", "other", cwd=prefix.parent, status=1).stderr


@pytest.mark.parametrize("argument", ["a[1]", "a[1].", "a[1].pairs.tsv", "a[1].pairs.log", "a[1].html"])
def test_report_accepts_prefix_or_output_file_name(example_prefix, tmp_path, argument):
    header = Path(f"{example_prefix}.pairs.tsv").read_text().splitlines()[0]
    for name in ("a[1].pairs.tsv", "a[1].x.pairs.tsv", "a[1]b.pairs.tsv"):
        (tmp_path / name).write_text(f"{header}\n")
    assert invoke_cli("report", argument, cwd=tmp_path).stderr == "Page: a[1].html\n"


@pytest.mark.parametrize("argument", ["a", "", "nowhere/b", "./"])
def test_report_rejects_prefix_without_tables(tmp_path, argument):
    (tmp_path / "ab.pairs.tsv").touch()
    assert "Give the prefix" in invoke_cli("report", argument, cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("stem", EXAMPLE_STEMS)
def test_read_table_is_invariant_to_reformatting(example_prefix, tmp_path, stem):
    source, path = Path(f"{example_prefix}.{stem}.tsv"), tmp_path / "table"
    assert (columns := read_results(source).cells.columns) == TABLE_FORMATS[stem].get_layout(len(columns))
    header, *rows = source.read_text().splitlines()
    variations = {
        "no header": rows,
        "header sorted to the end": [*rows, header],
        "spaces": [line.replace("\t", " ") for line in (header, *rows)],
        "commas": [line.replace("\t", ",") for line in (header, *rows)],
        "a column of notes": [f"{header}\tMy notes", *(f"{row}\tsee this" for row in rows)],
        "pandas": [re.sub(r"^(\d+)\t(\d+)\t", r"\1.0\t\2.0\t", line) for line in (header, *rows)],
        "Windows": [f"{line}\r" for line in (f"\ufeff{header}", *rows)],
    }
    for name, lines in variations.items():
        path.write_bytes(gzip.compress("\n".join(lines).encode()))
        assert read_table(path, stem).equals(read_table(source, stem)), name


def test_report_reads_newer_of_uncompressed_and_gzip_table(copy_example_files, render_report):
    prefix = copy_example_files("pairs.tsv")
    uncompressed_path = Path(f"{prefix}.pairs.tsv")
    Path(f"{uncompressed_path}.gz").write_bytes(
        gzip.compress(uncompressed_path.read_bytes().replace(b"snp526", b"later"))
    )
    os.utime(uncompressed_path, (0, 0))
    assert "later × snp789" in render_report(prefix).text


def test_truncated_table_raises_and_preserves_existing_report(copy_example_files, render_report):
    prefix = copy_example_files("pairs.tsv")
    table, page = Path(f"{prefix}.pairs.tsv"), Path(f"{prefix}.html")
    earlier_content = render_report(prefix).path.read_bytes()
    table.write_text("\n".join(table.read_text().splitlines()[:3])[:-40])
    assert "pairs.tsv, line 3: " in invoke_cli("report", prefix, status=1).stderr
    assert page.read_bytes() == earlier_content


def test_report_needs_only_required_columns_and_p(copy_example_files, render_report, read_table):
    prefix = copy_example_files("pairs.tsv", "cells.tsv")
    path = Path(f"{prefix}.pairs.tsv")
    table = read_table(path)
    table.select(*TABLE_FORMATS["pairs"].required, "P").write_csv(path, separator="\t", null_value="NA")
    page = render_report(prefix)
    assert "snp526 × snp789, with P = 4.9 × 10^−41" in page.text
    assert "n = 471" in page.get_plot_texts("snp526 × snp789")
    table.select(TABLE_FORMATS["pairs"].required).write_csv(path, separator="\t")
    assert "lacks the column P" in invoke_cli("report", prefix, status=1).stderr


@pytest.mark.parametrize("has_summary", [True, False])
def test_filtered_screen_omits_qq_plot_and_derived_threshold(copy_example_files, render_report, has_summary):
    prefix = copy_example_files("screen.tsv", *["screen.json"] * has_summary)
    filter_lines(
        f"{prefix}.screen.tsv", lambda line_number, fields: line_number == 1 or float(fields[11]) > 1
    )
    page = render_report(prefix)
    assert list(page.plots) == ["Manhattan plot of the screen"]
    assert ("of the 1,000 SNPs tested" if has_summary else "seems filtered") in page.text
    assert ("threshold, P = 5.0 × 10^−5" in page.text, "λ is" in page.text) == (has_summary, has_summary)


def test_complete_screen_without_summary_reproduces_recorded_statistics(
    example_page, copy_example_files, render_report
):
    page = render_report(copy_example_files("screen.tsv"))
    for pattern in (r"\d+ significant SNPs", r"λ is [\d.]+ over all SNPs", r"threshold, P = \S+ × \S+"):
        assert re.search(pattern, page.text)[0] == re.search(pattern, example_page.text)[0]


def test_filtered_pair_table_is_reported_as_partial(copy_example_files, render_report):
    prefix = copy_example_files("pairs.tsv", "cells.tsv", "pairs.json")
    filter_lines(f"{prefix}.pairs.tsv", lambda line_number, fields: fields[24] != "interaction")
    page = render_report(prefix)
    assert "No interaction found in part of the results" in page.text
    assert "The run itself found 1 distinct interaction" in page.text
    assert not any("snp526 × snp789" in description for description in page.plots)


def test_empty_tables_produce_no_plots(copy_example_files, render_report):
    names = [f"{stem}.tsv" for stem in EXAMPLE_STEMS]
    prefix = copy_example_files(*names)
    for name in names:
        filter_lines(f"{prefix}.{name}", lambda line_number, fields: line_number == 1)
    page = render_report(prefix)
    assert "No interaction found" in page.text and "No interacting gene pair" in page.text
    assert not page.plots


def test_empty_search_is_reported_as_untested(copy_example_files, render_report, edit_summary):
    prefix = copy_example_files("pairs.tsv", "pairs.json")
    filter_lines(f"{prefix}.pairs.tsv", lambda line_number, fields: line_number == 1)
    edit_summary(f"{prefix}.pairs.json", pair_count=0, row_count=0)
    assert "No pair was tested Analysed" in render_report(prefix).text


def test_report_renders_from_cells_table_only(copy_example_files, render_report):
    page = render_report(copy_example_files("cells.tsv"))
    assert "snp526 × snp789, with P = 4.9 × 10^−41" in page.text
    assert "n = 471" in page.get_plot_texts("snp526 × snp789")


def test_report_warns_on_nonsignificant_rank_normal_p(
    example_page, copy_example_files, render_report, read_table
):
    assert "It survives a rank-normal transform" in example_page.text
    prefix = copy_example_files("pairs.tsv", "cells.tsv")
    path = Path(f"{prefix}.cells.tsv")
    read_table(path).with_columns(P_RANK_NORMAL=0.02).write_csv(path, separator="\t", null_value="NA")
    assert "It does not survive a rank-normal transform" in render_report(prefix).text


@pytest.mark.parametrize(
    ("before", "after", "warning_codes", "expected_text"),
    [
        (4.2, 0.97, [], "The pair tests are not inflated: λ is 0.97"),
        (4.2, 1.4, ["residual_inflation"], "grouping of the samples to --covar"),
        (4.2, 0.97, ["relatedness_ignored"], "are inflated, so P is too small: λ is 4.20"),
        (1.6, None, [], "Unclear for the pair tests: λ is 1.60"),
        (1.05, None, ["inflation_uncorrected"], "may be inflated: λ is 1.05"),
        (None, None, [], "Too few unlinked pairs"),
    ],
)
def test_inflation_text_follows_summary(
    copy_example_files, render_report, edit_summary, before, after, warning_codes, expected_text
):
    prefix = copy_example_files("pairs.tsv", "pairs.json")
    edit_summary(
        f"{prefix}.pairs.json", warning_codes, pair_inflation_before=before, pair_inflation_after=after
    )
    page = render_report(prefix)
    assert expected_text in page.text
    assert "The run warned" not in page.text


def test_inflated_screen_and_calibrated_pairs_are_distinguished(
    copy_example_files, render_report, edit_summary
):
    prefix = copy_example_files("pairs.tsv", "pairs.json", "screen.tsv")
    edit_summary(f"{prefix}.pairs.json", ["inflated_screen", "other"], screen_inflation=1.5)
    text = render_report(prefix).text.partition("Sources")[0]
    assert re.findall(r"(\S+) tests are (not )?inflated", text) == [("pair", "not "), ("single-SNP", "")]
    assert text.count("inflated") == 2
    assert "The findings need no action" in text
    assert text.count("The run warned: message of other") == 1


def test_excess_among_sampled_pairs_is_explained(copy_example_files, render_report, edit_summary):
    prefix = copy_example_files("pairs.tsv", "pairs.json")
    neg_log10_p = -np.log10(stats.chi2.sf(2 * stats.chi2.ppf(np.linspace(0.001, 0.999, 999), 1), 1))
    edit_summary(f"{prefix}.pairs.json", sampled_pair_neg_log10_p=neg_log10_p.tolist())
    text = render_report(prefix).text
    assert "Across the genome, the pair tests are not inflated" in text
    assert "Among the pairs that this search tested, λ is 2.00" in text


def test_unadjusted_stratified_run_is_reported_as_inflated(render_report, tmp_path):
    prefix = tmp_path / "mixed"
    invoke_cli(
        "simulate", "--model", "stratified", "--samples", 600, "--snps", 600, "--seed", 1, "--out", prefix
    )
    invoke_cli("limepi", "pairs", "--bfile", prefix, "--background", "none", "--top", 5, "--out", prefix)
    assert "The pair tests are inflated" in render_report(prefix).text


def test_report_renders_pair_list_with_binary_trait(render_report, read_table, tmp_path):
    prefix, pair_list_path, trait = tmp_path / "run", tmp_path / "list", tmp_path / "trait"
    table = read_table(EXAMPLE_DIRECTORY / "cohort.pheno")
    table.with_columns(TRAIT=(pl.col("TRAIT") > 1).cast(pl.Int8)).write_csv(trait, separator="\t")
    pair_list_path.write_text("snp789 snp526\nsnp526 snp789\nsnp1 snp900\nsnp1 snp2\nsnp1 gone\nsnp1 lost\n")
    invoke_cli(
        "limepi",
        "pairs",
        "--bfile",
        EXAMPLE_DIRECTORY / "cohort",
        "--pheno",
        trait,
        "--pair-list",
        pair_list_path,
        "--out",
        prefix,
    )
    page = render_report(prefix)
    case_count = int(np.sum(table["TRAIT"].to_numpy() > 1))
    assert f"{case_count} cases and {2000 - case_count:,} controls" in page.text
    assert "1 interaction found Analysed" in page.text
    assert "3 listed pairs could not be tested" in page.text
    assert "snp1 gone ABSENT: a SNP is not in the fileset" in page.rows
    assert "snp1 snp2 WITHIN_GAP: the SNPs are closer than --gap" in page.rows
    assert "Proportion of cases" in page.get_plot_texts("snp789 × snp526")
    assert "Proportion of cases" in page.get_plot_texts("snp1 × snp900")
    assert "Scale Log odds" in page.text and "--trait quantitative" in page.text
    assert "rank-normal" not in page.text
    cohort = gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort", pheno=trait, trait="quantitative")
    gxg_cli.scan_pairs(cohort, pair_list=pair_list_path, out=prefix)
    assert "Scale Risk, since this 0/1 trait" in render_report(prefix).text


def test_finding_shows_intervals_genes_and_effects(render_report, read_table, tmp_path):
    cohort = gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort")
    gxg_cli.scan_pairs(cohort, gene_map=EXAMPLE_DIRECTORY / "pathways.genes", out=tmp_path / "run")
    finding = read_table(tmp_path / "run.findings.tsv").row(0, named=True)
    text = render_report(tmp_path / "run").text.replace("−", "-")
    genes = [finding[f"NEAREST_GENES{side}"].split(",")[0] for side in "12"]
    assert f"nearest genes are {genes[0]} and {genes[1]}" in text
    assert f"{finding['VAR_FRACTION']:.1%} of the variance" in text
    for side in "12":
        assert f"{finding[f'CHROM{side}']}:{finding[f'START{side}'] / 1e6:.2f}"[:-1] in text
        assert f"main effect {finding[f'BETA{side}']:#.3g}" in text


@pytest.mark.parametrize("has_findings_table", [True, False])
def test_null_run_plots_distinct_signals(render_report, tmp_path, has_findings_table):
    rng = np.random.default_rng(0)
    genotypes = np.repeat(rng.binomial(2, 0.4, (400, 12)), 3, axis=1)  # Each SNP has two perfect proxies.
    loci = np.arange(36) // 3
    cohort = gxg_cli.Cohort.from_arrays(
        genotypes, rng.normal(size=400), chromosomes=(loci + 1).astype(str), positions=np.arange(36) + 1
    )
    gxg_cli.scan_pairs(cohort, all_pairs=True, max_p=0.2, background="none", out=tmp_path / "run")
    if not has_findings_table:
        (tmp_path / "run.findings.tsv").unlink()
    descriptions = " ".join(render_report(tmp_path / "run").plots)
    signals = [frozenset(loci[[int(a), int(b)]]) for a, b in re.findall(r"snp(\d+) × snp(\d+)", descriptions)]
    assert len(signals) == len(set(signals)) > 1


@pytest.mark.parametrize(
    ("options", "effect_column", "expected_text"),
    [
        ({"test": "variance"}, "BETA_VAR", "tested for an effect on the trait's variance"),
        ({"test": "interaction", "interact": "AGE"}, "BETA_INT", "an interaction with the covariate AGE"),
    ],
)
def test_report_describes_other_screens(render_report, tmp_path, options, effect_column, expected_text):
    rng = np.random.default_rng(0)
    genotypes, age = rng.binomial(2, 0.3, (500, 20)), rng.normal(size=500)
    trait = 2 * genotypes[:, 3] * age + rng.normal(size=500)
    cohort = gxg_cli.Cohort.from_arrays(genotypes, trait, {"AGE": age})
    table = gxg_cli.screen_variants(cohort, background="none", out=tmp_path / "run", **options).table
    page = render_report(tmp_path / "run")
    assert expected_text in page.text and "additive SNPs pass too" not in page.text
    assert any(row.startswith("snp3 ") and f"{table[effect_column][3]:#.3g}" in row for row in page.rows)


def test_report_describes_rank_test(render_report, tmp_path):
    gxg_cli.scan_pairs(
        gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort"), test="rank", out=tmp_path / "run"
    )
    page = render_report(tmp_path / "run")
    assert "by the rank test. That test uses the ranks" in page.text
    assert "Left out" not in page.text and page.get_plot_texts("snp526 × snp789")


def test_large_results_are_truncated_to_size_limit(large_page):
    assert "2,000 interactions found" in large_page.text
    assert "P = 3.2 × 10^−5001" in large_page.text
    assert "the other 1,500 are in run.pairs.tsv" in large_page.text
    assert "1,988 further interactions" in large_page.text
    assert {"X", "other", "unplaced"} <= set(large_page.get_plot_texts("Genome map"))
    source = large_page.path.read_bytes()
    max_card_size = max(map(len, re.findall(rb'(?s)<article class="card".*?</article>', source)))
    assert len(source) + (MAX_CARD_COUNT - 12) * max_card_size < 4_500_000


def test_special_characters_in_names_are_escaped(large_page, special_character_names):
    assert "script" not in large_page.tags
    for name in special_character_names[:5]:
        assert any(name in row for row in large_page.rows)
    for plot in ("Manhattan", "Network", "<b>x</b> × $x^2$"):
        assert {"<b>x</b>", "$x^2$"} <= set(large_page.get_plot_texts(plot))
