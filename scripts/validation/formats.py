"""Compare the genotype readers and the QC filters with PLINK."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import polars as pl

import gxg_cli
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.data.cohort import MISSING
from gxg_cli.errors import GxgError
from gxg_cli.io.bgen_file import open_bgen
from gxg_cli.io.fileset import open_plink_fileset
from gxg_cli.io.vcf_file import open_vcfs
from gxg_cli.loading.cohort_loader import load_genotypes
from gxg_cli.runtime.resources import Resources
from scripts.gxg_adapter import Calls
from scripts.measurements import Measurement, data_option, report_and_exit
from scripts.subprocesses import run_command, run_gxg

FILTERS: dict[str, Any] = {"mind": 0.15, "geno": 0.1, "hwe": 1e-3, "maf": 0.05}
FILTERED_FILESETS = ("mouse/clean", "human_ra/ra", "human_1kg/EUR_subset")
MAX_P = 0.01
PLINK_RESOURCE_FLAGS = ("--threads", 1, "--memory", 1024)


def export_plink_calls(path: Path, directory: Path) -> Calls:
    """Return PLINK's counts of the allele in column 5 of the .bim, or of ALT."""
    prefix, is_pgen = path.with_suffix(""), path.suffix == ".pgen"
    common_flags = ["--out", directory / "calls", *PLINK_RESOURCE_FLAGS]
    if is_pgen:
        run_command("plink2", "--pfile", prefix, "--export", "Av", *common_flags)
    else:
        # PLINK skips negative positions and rejects an IID of 0, so it reads copies without them.
        bim, fam = (path.with_suffix(suffix).read_text() for suffix in (".bim", ".fam"))
        (directory / "copy.bim").write_text(re.sub(r"(?m)^((?:\S+\s+){3})-\d+", r"\g<1>0", bim))
        (directory / "copy.fam").write_text(re.sub(r"(?m)^(\S+\s+)0\s", r"\1zero ", fam))
        inputs = ["--bfile", directory / "copy", "--bed", path]
        run_command("plink1.9", *inputs, "--keep-allele-order", "--recode", "A-transpose", *common_flags)
    lines = (directory / "calls.traw").read_text().splitlines()[1:]
    calls = np.array([np.array(line.replace("NA", str(MISSING)).split()[6:], np.int8) for line in lines])
    return np.where(calls == MISSING, MISSING, 2 - calls) if is_pgen else calls  # PLINK 2 counts REF.


def compare_calls(path: Path, directory: Path) -> Iterator[Measurement]:
    name, flag = "calls equal PLINK's", "`pfile`" if path.suffix == ".pgen" else "`bfile`"
    try:
        reader = open_plink_fileset(flag, str(path.with_suffix("")), Resources()).genotypes
    except GxgError as error:
        yield Measurement(name, False, 1, detail=str(error))
        return
    expected_calls, indices = export_plink_calls(path, directory), np.arange(reader.variant_count)
    expected_counts = np.column_stack([(expected_calls == genotype).sum(axis=1) for genotype in range(3)])
    is_equal = np.array_equal(reader.read_hard_calls(indices), expected_calls)
    is_equal &= np.array_equal(reader.count_genotypes(indices), expected_counts)
    yield Measurement(name, is_equal, 1, detail=f"{reader.sample_count:,} samples, {len(indices):,} variants")


def compare_filters(prefix: Path, directory: Path) -> Iterator[Measurement]:
    flags = [argument for name, value in FILTERS.items() for argument in (f"--{name}", value)]
    output_flags = ["--make-bed", "--out", directory / "filtered"]
    run_command("plink2", "--bfile", prefix, "--nonfounders", *flags, *output_flags, *PLINK_RESOURCE_FLAGS)
    expected_sample_ids = [
        tuple(line.split()[:2]) for line in (directory / "filtered.fam").read_text().splitlines()
    ]
    expected_variant_ids = [line.split()[1] for line in (directory / "filtered.bim").read_text().splitlines()]
    sample_ids, variants, _ = load_genotypes(CohortConfig(bfile=(str(prefix),), **FILTERS), Resources())
    is_equal = sample_ids == expected_sample_ids and variants.labels["ID"].to_list() == expected_variant_ids
    detail = f"{len(sample_ids):,} samples and {len(variants):,} variants remain"
    yield Measurement("filters equal PLINK's", is_equal, 1, detail=detail)


def compare_dosages(path: Path, directory: Path) -> Iterator[Measurement]:
    """Compare the REF dosages of a VCF or BGEN file with PLINK 2's. A file that PLINK reads must be read."""
    name, sample_path = "dosages equal PLINK 2's", path.with_name(f"{path.name.split('.')[0]}.sample")
    sample_paths = [sample_path] if path.suffix == ".bgen" and sample_path.exists() else []
    inputs: list[object] = ["--bgen", path, "ref-first", *(["--sample", sample_path] * len(sample_paths))]
    if path.suffix == ".vcf":
        has_ds = b":DS" in path.read_bytes()
        inputs = ["--vcf", path, *["dosage=DS"] * has_ds, "--vcf-half-call", "missing"]
    output_flags = ["--allow-extra-chr", "--export", "Av", "--out", directory / "dosages"]
    plink = run_command("plink2", *inputs, *output_flags, *PLINK_RESOURCE_FLAGS, check=False)
    plink_error = " ".join(plink.stderr.partition("Error: ")[2].split())
    try:
        if path.suffix == ".vcf":
            file = open_vcfs([path], Resources(), directory)[0].genotypes
        else:
            file = open_bgen(path, next(iter(sample_paths), None), Resources()).genotypes
        indices = np.arange(file.variant_count)
        alt_dosages, actual = file.read_dosages(indices), file.read_dosages(indices, allele_index=0)
    except GxgError as error:
        detail = f"gxg: {str(error).removeprefix(f'{path}: ')} PLINK 2: {plink_error or 'reads it'}"
        yield Measurement(
            "refusal names a cause", "ploidy" in str(error) or plink.exit_status != 0, 1, detail=detail
        )
        return
    if plink.exit_status:
        yield Measurement("variants read, where PLINK 2 refuses", file.variant_count, detail=plink_error)
        return
    lines = (directory / "dosages.traw").read_text().splitlines()[1:]
    expected = np.array([line.split("\t")[6:] for line in lines])
    expected = np.where(expected == "NA", str(MISSING), expected).astype(float)
    is_biallelic = ~np.isin(indices, list(file.allele_counts))[:, None] & (alt_dosages != MISSING)
    difference = max(
        np.abs(actual - expected).max(), (np.abs(2 - alt_dosages - expected) * is_biallelic).max()
    )
    yield Measurement(
        name, difference, maximum=1e-4, detail=f"largest difference at {len(indices):,} variants"
    )


def export_formats(prefix: Path, is_pgen: bool) -> dict[str, list[object]]:
    """Export a fileset with plink2 and bcftools, and return gxg's input flags for each export."""
    source = ["--pfile" if is_pgen else "--bfile", prefix, *PLINK_RESOURCE_FLAGS]
    run_command("plink2", *source, "--export", "vcf", *["vcf-dosage=DS"] * is_pgen, "--out", prefix)
    inputs: dict[str, list[object]] = {"VCF": ["--vcf", f"{prefix}.vcf"]}
    for name, output_type, suffix in (("VCF.gz", "z", "vcf.gz"), ("BCF", "b", "bcf")):
        run_command("bcftools", "view", f"-O{output_type}", "-o", f"{prefix}.{suffix}", f"{prefix}.vcf")
        inputs[name] = ["--vcf", f"{prefix}.{suffix}"]
    exports = {"BGEN 1.2": ["bgen-1.2", "ref-first"], "BGEN 1.3": ["bgen-1.3", "ref-first"]}
    for index, (name, flags) in enumerate(exports.items()):
        run_command("plink2", *source, "--export", *flags, "--out", f"{prefix}{index}")
        inputs[name] = ["--bgen", f"{prefix}{index}.bgen", "--sample", f"{prefix}{index}.sample"]
    if is_pgen:
        run_command("plink2", *source, "--export", "vcf", "vcf-dosage=GP", "--out", f"{prefix}_gp")
        inputs["VCF with GP"] = ["--vcf", f"{prefix}_gp.vcf"]
    return inputs


def compare_exports(imputation_r2: float | None, directory: Path) -> Iterator[Measurement]:
    """Compare the pair tables of a simulated fileset and of its exports."""
    prefix, is_pgen = directory / ("dosages" if imputation_r2 else "calls"), imputation_r2 is not None
    gxg_cli.simulate_cohort(
        out=prefix, samples=1000, snps=200, missing_rate=0.01, imputation_r2=imputation_r2, threads=1
    )
    pheno_path = Path(f"{prefix}.pheno")

    def scan_pairs(input_flags: list[object]) -> Path:
        flags = [
            "--pheno",
            pheno_path,
            "--all",
            "--max-p",
            MAX_P,
            "--threads",
            1,
            "--out",
            directory / "scan",
        ]
        run_gxg("limepi", "pairs", *input_flags, *flags)
        return directory / "scan.pairs.tsv"

    def read_p_values(path: Path) -> pl.DataFrame:
        return pl.read_csv(path, separator="\t", null_values="NA").select("ID1", "ID2", "P")

    reference_path = scan_pairs(["--pfile" if is_pgen else "--bfile", prefix])
    expected_bytes, expected = reference_path.read_bytes(), read_p_values(reference_path)
    for name, input_flags in export_formats(prefix, is_pgen).items():
        path = scan_pairs(input_flags)
        if not is_pgen:
            yield Measurement(
                f"{name}: same bytes as .bed",
                path.read_bytes() == expected_bytes,
                1,
                detail=f"{len(expected)} rows",
            )
            continue
        # A pair that is absent from one table has at least MAX_P there.
        pairs = expected.join(read_p_values(path), ["ID1", "ID2"], how="full").fill_null(MAX_P)
        difference = np.abs(np.log10(pairs["P"].to_numpy() / pairs["P_right"].to_numpy())).max()
        yield Measurement(
            f"{name}: largest difference in log10 P", difference, maximum=0.02, detail=f"{len(expected)} rows"
        )


@click.command()
@data_option
def formats(data_directory: Path) -> None:
    """Compare genotypes and QC filters with PLINK's, and pair tables between the genotype formats."""
    paths = sorted(
        path for suffix in ("bed", "pgen") for path in data_directory.glob(f"format_cases/*/*.{suffix}")
    )
    if not paths:
        raise click.BadParameter(f"{data_directory}/format_cases contains no filesets.", param_hint="--data")
    with tempfile.TemporaryDirectory() as directory:
        checks = [
            (str(path.relative_to(data_directory)), compare_calls(path, Path(directory)))
            for path in [*paths, data_directory / "mouse/original.bed"]
        ]
        checks += [
            (name, compare_filters(data_directory / name, Path(directory))) for name in FILTERED_FILESETS
        ]
        checks += [
            (str(path.relative_to(data_directory)), compare_dosages(path, Path(directory)))
            for suffix in ("bgen", "vcf")
            for path in sorted(data_directory.glob(f"format_cases/*/*.{suffix}"))
        ]
        checks += [
            (name, compare_exports(r2, Path(directory)))
            for name, r2 in (("hard calls", None), ("dosages", 0.8))
        ]
        report_and_exit(checks)
