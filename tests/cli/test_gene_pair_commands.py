import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import gxg_cli
from gxg_cli.gene_pairs import scan_jobs
from gxg_cli.gene_pairs.feature_scan import FeatureJob
from tests.helpers.cli import invoke_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"
COHORT_ARGUMENTS = ("--bfile", EXAMPLE_DIRECTORY / "cohort", "--pheno", EXAMPLE_DIRECTORY / "pathways.pheno")
FIT_ARGUMENTS = ("pathgxg", "fit", *COHORT_ARGUMENTS, "--gene-map", EXAMPLE_DIRECTORY / "pathways.genes")
SCAN_ARGUMENTS = ("pathgxg", "scan", *FIT_ARGUMENTS[2:])
GMT_ARGUMENTS = ("--gmt", EXAMPLE_DIRECTORY / "pathways.gmt")
EXPECTED_COLUMNS = (
    "TERM GENE1 GENE2 SNP_CT1 SNP_CT2 PATHWAY_CT VAR_EXPLAINED W_SIZE W_PATH W_EFFECT SELECTED BETA P P_ADJ "
    "CALL TOP_ID1 TOP_ID2 TOP_P P_CHECKED CLUMP P_VARCOMP P_SNP_PAIR P_SCORE"
)


def get_interacting_pairs(table):
    return {frozenset(pair) for pair in table.filter(CALL="interaction").select("GENE1", "GENE2").rows()}


def read_summary_values(path):
    return json.loads(path.read_text())["values"]


@pytest.fixture(scope="module")
def fit_prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("fit") / "run"
    invoke_cli(*FIT_ARGUMENTS, *GMT_ARGUMENTS, "--threads", 2, "--out", prefix)
    return prefix


def test_fit_recovers_example_interactions(read_table, fit_prefix):
    table = read_table(fit_prefix.with_suffix(".pathgxg.tsv"))
    truth = read_table(EXAMPLE_DIRECTORY / "pathways.truth.tsv").filter(TERM="gene-pair")
    assert " ".join(table.columns) == EXPECTED_COLUMNS
    assert get_interacting_pairs(table) == {frozenset(pair) for pair in truth.select("ID1", "ID2").rows()}
    assert table.filter(CALL=".")["P"].drop_nulls().is_sorted()
    assert read_table(fit_prefix.with_suffix(".tuning.tsv"))["CHOSEN"].sum() == 1
    values = read_summary_values(fit_prefix.with_suffix(".pathgxg.json"))
    assert (values["gene_pair_count"], values["interaction_count"]) == (780, 2)


def test_interrupted_fit_resumes_to_same_table(fit_prefix, tmp_path, monkeypatch):
    run_block, started_blocks = FeatureJob.run_block, []

    def run_or_interrupt(job, block):
        started_blocks.append(block.row_start)
        if block.row_start > 0 and is_interrupted:
            raise KeyboardInterrupt
        return run_block(job, block)

    monkeypatch.setattr(FeatureJob, "run_block", run_or_interrupt)
    arguments, is_interrupted = (
        (*FIT_ARGUMENTS, *GMT_ARGUMENTS, "--threads", 1, "--out", tmp_path / "run"),
        True,
    )
    invoke_cli(*arguments, status=1)
    is_interrupted, started_blocks = False, []
    monkeypatch.setattr(scan_jobs.GenePairListJob, "run_block", None)  # Its blocks are all stored.
    invoke_cli(*arguments, "--resume")
    assert min(started_blocks) > 0
    assert (tmp_path / "run.pathgxg.tsv").read_text() == fit_prefix.with_suffix(".pathgxg.tsv").read_text()


def test_scan_matches_fit_and_api_and_merged_shards(read_table, fit_prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(scan_jobs, "MAX_GRID_VARIANT_COUNT", 300)
    monkeypatch.setattr(scan_jobs, "MAX_PREFILTERED_P", 0.01)
    arguments = (*SCAN_ARGUMENTS, *GMT_ARGUMENTS, "--max-p", 0.01)
    text = invoke_cli(*arguments).stdout
    columns = [
        "GENE1",
        "GENE2",
        "P",
        "P_ADJ",
        "CALL",
        "CLUMP",
        "P_CHECKED",
        "P_VARCOMP",
        "P_SNP_PAIR",
        "P_SCORE",
    ]
    expected = read_table(fit_prefix.with_suffix(".pathgxg.tsv")).filter(pl.col("P") <= 0.01, TERM="pair")
    assert_frame_equal(read_table(text).select(columns), expected.select(columns), check_exact=True)

    for shard in (1, 2):
        invoke_cli(*arguments, "--parallel", shard, 2, "--out", tmp_path / "run")
    invoke_cli("merge", tmp_path / "run")
    assert (tmp_path / "run.gene_pairs.tsv").read_text() == text

    cohort = gxg_cli.load_cohort(bfile=COHORT_ARGUMENTS[1], pheno=COHORT_ARGUMENTS[3])
    result = gxg_cli.scan_gene_pairs(cohort, gene_map=FIT_ARGUMENTS[-1], gmt=GMT_ARGUMENTS[1], max_p=0.01)
    assert_frame_equal(result.table, read_table(text))
    assert next(iter(result.summary["main_effect_genes"])) == "GENE25"


def test_scan_without_reported_pairs_writes_header(tmp_path):
    (tmp_path / "genes").write_text("GENE1\nGENE20\nGENE30\n")
    assert invoke_cli(*SCAN_ARGUMENTS, "--genes", tmp_path / "genes", "--max-p", 1e-9).stdout.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "stem"), [(FIT_ARGUMENTS, "pathgxg"), ((*SCAN_ARGUMENTS, "--max-p", 1), "gene_pairs")]
)
def test_gene_pairs_option_tests_only_listed_pairs(read_table, tmp_path, arguments, stem):
    (tmp_path / "pairs").write_text(
        "GENE32 gene14\nGENE14 GENE32\nGENE1 GENE20\nGENE1 GENE1\nGENE2 UNKNOWN\n"
    )
    invoke_cli(*arguments, "--gene-pairs", tmp_path / "pairs", "--out", tmp_path / "run")
    pairs = read_table(tmp_path / f"run.{stem}.tsv").drop_nulls("GENE2")
    assert pairs.select("GENE1", "GENE2").rows() == [("GENE14", "GENE32"), ("GENE1", "GENE20")]
    values = read_summary_values(tmp_path / f"run.{stem}.json")
    assert (values["unmapped_pair_names"], values["unmapped_pair_count"]) == (["UNKNOWN"], 1)
    assert values["significance_threshold"] == 0.025
    assert "--gene-pairs" in invoke_cli(*arguments, "--genes", tmp_path / "pairs", status=1).stderr


def test_log_lists_excluded_genes_without_pathways(read_table, tmp_path):
    (tmp_path / "map").write_text((EXAMPLE_DIRECTORY / "pathways.genes").read_text() + "1 1 2 EMPTY\n")
    (tmp_path / "genes").write_text("gene1\nGENE20\nGENE30\nEMPTY\nUNKNOWN\n")
    invoke_cli(
        *FIT_ARGUMENTS[:-1], tmp_path / "map", "--genes", tmp_path / "genes", "--out", tmp_path / "run"
    )
    assert read_table(tmp_path / "run.pathgxg.tsv")["W_PATH"].to_list() == [1] * 6
    log = (tmp_path / "run.pathgxg.log").read_text()
    assert "Genes not in the map: 1 (UNKNOWN)\nGenes without SNPs: 1 (EMPTY)\n" in log
    assert "Pathways:" not in log


@pytest.mark.parametrize(
    ("line", "expected_text", "absent_text"),
    [
        ("X 1 2 NEW{}\n", "4 lie on chromosomes that are not analyzed", "Warning"),
        ("1 1 2 NEW{}\n", "one genome build", "kind of ID"),
        ("", "Most candidate genes are not in the gene map", "genome build"),
    ],
)
def test_warning_matches_cause_of_genes_without_variants(tmp_path, line, expected_text, absent_text):
    lines = "".join(line.format(index) for index in range(4))
    (tmp_path / "map").write_text((EXAMPLE_DIRECTORY / "pathways.genes").read_text() + lines)
    (tmp_path / "genes").write_text("GENE1\nGENE20\nGENE30\nNEW0\nNEW1\nNEW2\nNEW3\n")
    result = invoke_cli(*FIT_ARGUMENTS[:-1], tmp_path / "map", "--genes", tmp_path / "genes")
    assert expected_text in result.stderr
    assert absent_text not in result.stderr


def test_top_snp_pair_matches_snp_pair_scan(read_table, fit_prefix):
    top_gene_pair = read_table(fit_prefix.with_suffix(".pathgxg.tsv")).row(0, named=True)
    top_snp_pair = read_table(invoke_cli("limepi", "pairs", *FIT_ARGUMENTS[2:]).stdout).row(0, named=True)
    assert [top_snp_pair[name] for name in ("GENE1", "GENE2", "ID1", "ID2", "P")] == [
        top_gene_pair[name] for name in ("GENE1", "GENE2", "TOP_ID1", "TOP_ID2", "TOP_P")
    ]


def test_list_pathways_prints_matching_pathways(read_table):
    table = read_table(
        invoke_cli(*FIT_ARGUMENTS, *GMT_ARGUMENTS, "--pathway-regex", "way2", "--list-pathways").stdout
    )
    assert table["PATHWAY"].to_list() == ["PATHWAY2", "PATHWAY20"]
    gene_count = (EXAMPLE_DIRECTORY / "pathways.gmt").read_text().splitlines()[1].count("\t") - 1
    assert table.row(0)[1:] == (gene_count, gene_count)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--pathway", "X"), "need --gmt"),
        (("--weights", "size,pathway"), "any of size,path,effect"),
        (("--pathway-regex", "("), "not a regular expression"),
    ],
)
def test_invalid_flags_exit_with_usage_error(flags, message):
    assert message in invoke_cli(*FIT_ARGUMENTS, *flags, status=2).stderr


def test_fit_finds_agouti_tyrp1_interaction_in_mice(read_table, public_data, tmp_path):
    mouse_directory, gene_map = public_data / "mouse", public_data / "gene_maps/glist-mm10"
    names = [line.split()[3] for line in gene_map.read_text().splitlines()]
    (tmp_path / "genes").write_text("\n".join(["a", "Tyrp1", "Phf20", "Bpifb3", "Mpdz", *names[::120]]))
    result = invoke_cli(
        *(
            "pathgxg",
            "fit",
            "--bfile",
            mouse_directory / "clean",
            "--pheno",
            mouse_directory / "pheno.tsv",
            "--pheno-name",
            "BLACK",
        ),
        *("--trait", "quantitative", "--gene-map", gene_map, "--genes", tmp_path / "genes", "--threads", 1),
    )
    table = read_table(result.stdout)
    assert len(table.filter(TERM="gene")) >= 36
    assert table.select("GENE1", "GENE2", "CALL").row(0) == ("a", "Tyrp1", "interaction")
    assert table.filter(CALL="interaction")["CLUMP"].n_unique() <= 2


def test_fit_accepts_snp_to_gene_table_of_arthritis_data(read_table, public_data):
    directory = public_data / "human_ra"
    result = invoke_cli(
        "pathgxg", "fit", "--bfile", directory / "ra", "--gene-map", directory / "snp_to_gene.tsv"
    )
    table = read_table(result.stdout)
    assert len(table.filter(TERM="gene")) == 17
    assert table.filter(TERM="pair")["P"].count() > 120


def build_thousand_genomes_arguments(public_data, gene_map, gmt):
    directory = public_data / "human_1kg"
    return (
        *(
            "pathgxg",
            "fit",
            "--bfile",
            directory / "EUR_subset",
            "--pheno",
            directory / "EUR_subset.pheno.covars",
        ),
        *("--pheno-name", "PHENO", "--gene-map", public_data / "gene_maps" / gene_map, "--threads", 1),
        *("--gmt", public_data / "pathways" / gmt),
    )


@pytest.mark.parametrize(
    ("gene_map", "gmt"),
    [
        ("glist-hg19", "reactome_human_symbols.gmt"),
        ("NCBI37.3.gene.loc", "reactome_human_symbols.gmt"),
        ("NCBI37.3.gene.loc", "wikipathways_human_entrez.gmt"),
    ],
)
def test_fit_accepts_public_gene_maps_and_pathways(read_table, public_data, gene_map, gmt):
    result = invoke_cli(
        *build_thousand_genomes_arguments(public_data, gene_map, gmt),
        "--pathway-regex",
        "interleukin-1[12]|TCR",
    )
    assert "STAT3" in read_table(result.stdout)["GENE1"]
    assert "lie on chromosomes that are not analyzed" in result.stderr
    assert "genome build" not in result.stderr


def test_gene_limit_error_suggests_pathway_filter(public_data):
    result = invoke_cli(
        *build_thousand_genomes_arguments(public_data, "glist-hg19", "reactome_human_symbols.gmt"), status=1
    )
    assert "the limit is 1,000 genes" in result.stderr
    assert "--pathway-regex" in result.stderr
