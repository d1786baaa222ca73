"""Summary statistics of other programs, and result tables that R or a spreadsheet saved."""

import gzip
import shutil
import subprocess

import numpy as np
import pytest

from gxg_cli.errors import InputFileError
from gxg_cli.io.result_reader import read_results
from gxg_cli.io.variant_lists import read_screen, read_variant_list
from gxg_cli.loading.variant_lookup import resolve_screen_table, resolve_variant_list
from gxg_cli.runtime.summary import collect_summary

# The header and the row template of each format. "|" is a tab.
FORMATS = {
    "GWAS-SSF": (
        "chromosome|base_pair_location|effect_allele|other_allele|beta|p_value|rsid|variant_id",
        "1|{pos}|A|G|#NA|{p}|{id}|1_{pos}_G_A",
    ),
    "GWAS-SSF without IDs": (
        "chromosome|base_pair_location|effect_allele|other_allele|neg_log_10_p_value|info",
        "1|{pos}|g|a|{log_p}|",
    ),
    "harmonized GWAS Catalog": (
        "hm_variant_id|hm_rsid|hm_chrom|hm_pos|hm_other_allele|hm_effect_allele|variant_id|p_value",
        "NA|{id}|1|7{pos}|G|A|old|{p}",
    ),
    "regenie": (
        "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ N TEST BETA SE CHISQ LOG10P EXTRA",
        "1 {pos} {id} G A 0.3 41 ADD 0.1 0.1 1 {log_p} NA",
    ),
    "SAIGE with other IDs": (
        "CHR|POS|MarkerID|Allele1|Allele2|AF_Allele2|BETA|p.value|p.value.NA",
        "chr1|{pos}|chr1:{pos}:G:A|G|A|0.3|0.1|{p}|0.5",
    ),
    "BOLT-LMM": (
        "SNP|CHR|BP|GENPOS|ALLELE1|ALLELE0|P_LINREG|BETA|P_BOLT_LMM_INF|P_BOLT_LMM",
        "{id}|1|{pos}|0.01|A|G|0.5|0.1|0.5|{p}",
    ),
    "GEMMA": ("chr|rs|ps|n_miss|allele1|allele0|af|p_wald|p_lrt", "-9|{id}|-9|0|A|G|0.3|{p}|0.5"),
    "PLINK 1.9": (
        " CHR   SNP   BP  A1  TEST  NMISS  BETA  STAT  P ",
        "   1  {id}  {pos}  A  ADD  41  0.1  1  {p} \n   1  {id}  {pos}  A  AGE  41  9  9  1e-999",
    ),
    "PLINK 2": (
        "#CHROM|POS|ID|REF|ALT|A1|TEST|OBS_CT|BETA|SE|T_STAT|P|ERRCODE",
        "1|{pos}|{id}|G|A|A|ADD|41|1|1|1|{p}|.\n1|{pos}|{id}|G|A|A|PC1|41|9|1|9|1e-999|.",
    ),
    "CSV": ('"SNP","CHR","BP","P"', '"{id}",1,{pos},{p}'),
}
ROWS = [(9, "1e-400", 400), (2, "0.01", 2), (4, "NA", "NA"), (50, "0.1", 1)]


def format_statistics(name):
    header, template = FORMATS[name]
    rows = [template.format(id=f"rs{i}", pos=100 * (i + 1), p=p, log_p=log_p) for i, p, log_p in ROWS]
    return "\n".join([header, *rows]).replace("|", "\t")


@pytest.mark.parametrize("name", FORMATS)
def test_summary_statistics_are_a_screen_but_no_anchor_list(input_files, name):
    cohort = input_files.load_cohort()
    path = input_files.write_file("statistics.gz", gzip.compress(format_statistics(name).encode()))
    with collect_summary() as summary:
        indices, neg_log10_p = resolve_screen_table(cohort, read_screen(path))
    assert indices.tolist() == [2, 4, 9]
    assert np.allclose(neg_log10_p, [2, np.nan, 400], equal_nan=True)
    assert not summary.warnings
    with pytest.raises(InputFileError, match="Pass it as `screen`"):
        resolve_variant_list(cohort, read_variant_list(path))
    assert input_files.load_cohort(extract=path).variants.labels["ID"].to_list() == ["rs2", "rs4", "rs9"]


def test_concatenated_chromosomes_are_read(input_files):
    path = input_files.write_file("statistics", "\n".join([format_statistics("regenie")] * 2))
    assert len(read_screen(path).variants) == 2 * len(ROWS)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (" 400 NA", "", "line 2: found 11 columns"),
        (" 400 ", " -4 ", "line 2: the logarithm of P is negative"),
    ],
)
def test_malformed_summary_statistics_raise(input_files, old, new, expected):
    with pytest.raises(InputFileError, match=expected):
        read_screen(input_files.write_file("statistics", format_statistics("regenie").replace(old, new)))


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_output_of_plink2_is_read(input_files):
    covariates = input_files.write_table(AGE=np.arange(41) % 7)
    command = ["plink2", "--bfile", "d", "--covar", covariates, "--glm", "--threads", "1", "--memory", "640"]
    subprocess.run(command, cwd=input_files.directory, check=True, capture_output=True)
    path = input_files.directory / "plink2.PHENO1.glm.linear"
    expected = [float(line.split()[-2]) for line in path.read_text().splitlines() if "\tADD\t" in line]
    _, neg_log10_p = resolve_screen_table(input_files.load_cohort(), read_screen(path))
    assert np.allclose(10**-neg_log10_p, expected)


@pytest.mark.parametrize(
    "content",
    [
        '"X.CHROM" "POS" "ID" "P"\n"1" 1 1e+05 "rs1" 0.01\n"2" "X" 6 "rs2" NA\n',
        '"#CHROM"\t"POS"\t"ID"\t"P"\n"7"\t1\t1e+05\t"rs1"\t0.01\n"3"\t"X"\t6\t"rs2"\tNA\n',
        "X.CHROM\tPOS\tID\tP\n1\t100000\trs1\t0.01\nX\t6\trs2\tNA\n",
        "X.CHROM POS ID P\n1 100000 rs1 0.01\nX 6 rs2 NA\n",
        '"","X.CHROM","POS","ID","P"\n"1",1,1e+05,"rs1",0.01\n"2","X",6,"rs2",NA\n',
        "\t#CHROM\tPOS\tID\tP\n0\t1\t100000\trs1\t0.01\n1\tX\t6\trs2\t\n",
        "#CHROM\tPOS\tID\tP\r\n1\t100000\trs1\t1,00E-02\r\nX\t6\trs2\t\r\n\t\t\t\r\n",
        "\ufeff#CHROM;POS;ID;P\n1;100000;rs1;0,01\nX;6;rs2;\n;;;\n",
    ],
)
def test_result_table_saved_by_other_programs_is_read(input_files, content):
    path = input_files.write_file("table", content)
    assert read_results(path).parse_columns().rows() == [("1", 100000, "rs1", 2.0), ("X", 6, "rs2", None)]
    assert resolve_variant_list(input_files.load_cohort(), read_variant_list(path)).tolist() == [1, 2]
