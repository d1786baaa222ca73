"""Writers for simulated data: PLINK filesets, traits, a gene list and a GMT file."""

import errno
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pgenlib
import polars as pl
from numpy.typing import NDArray

from gxg_cli.io.bed_codec import BED_MAGIC
from gxg_cli.io.result_writer import format_rows

VALUE_BATCH_SIZE = 1_000_000
ALT_ALLELE, REF_ALLELE = "A", "G"


def write_bed(path: Path, blocks: Iterable[NDArray[np.uint8]]) -> None:
    """Write a .bed from results of `encode_bed_rows`."""
    with path.open("wb") as file:
        file.write(BED_MAGIC)
        file.writelines(block.data for block in blocks)


def write_pgen(
    path: Path, blocks: Iterable[NDArray[np.float32]], variant_count: int, sample_count: int
) -> None:
    """Write a .pgen from blocks of ALT dosages, shape (block_size, sample_count)."""
    path.touch()  # Raises the OSError that pgenlib would not name.
    try:
        writer = pgenlib.PgenWriter(os.fsencode(path), sample_count, variant_count, dosage_present=True)
        for block in blocks:
            writer.append_dosages_batch(block)
        writer.close()
    except RuntimeError as error:
        raise OSError(errno.EIO, f"Writing failed, perhaps on a full disk ({error})") from error


def write_bim(
    path: Path, chromosome: NDArray[np.integer], ids: pl.Series, position: NDArray[np.integer]
) -> None:
    """Write a .bim with a genetic map of 1 cM per Mb."""
    variants = pl.DataFrame({"CHROM": chromosome, "ID": ids, "CM": position / 1e6, "POS": position})
    path.write_bytes(format_rows(variants.with_columns(A1=pl.lit(ALT_ALLELE), A2=pl.lit(REF_ALLELE))))


def write_pvar(
    path: Path, chromosome: NDArray[np.integer], ids: pl.Series, position: NDArray[np.integer]
) -> None:
    """Write a .pvar with the alleles of `write_bim`."""
    variants = pl.DataFrame({"#CHROM": chromosome, "POS": position, "ID": ids})
    _write_with_header(path, variants.with_columns(REF=pl.lit(REF_ALLELE), ALT=pl.lit(ALT_ALLELE)))


def write_fam(path: Path, samples: pl.DataFrame, trait: pl.Series) -> None:
    """Write a .fam for `samples`, which has the columns FID and IID."""
    path.write_bytes(format_rows(samples.with_columns(PAT=0, MAT=0, SEX=_assign_sex()).with_columns(trait)))


def write_psam(path: Path, samples: pl.DataFrame, trait: pl.Series) -> None:
    """Write a .psam for `samples`, which has the columns FID and IID."""
    _write_with_header(
        path, samples.rename({"FID": "#FID"}).with_columns(SEX=_assign_sex()).with_columns(trait)
    )


def build_trait_columns(traits: NDArray[np.float64], is_binary: bool) -> pl.DataFrame:
    """Return the column TRAIT, or TRAIT1, TRAIT2, ... for replicates, with controls as 1 and cases as 2."""
    replicate_count = traits.shape[1]
    names = ["TRAIT"] if replicate_count == 1 else [f"TRAIT{index + 1}" for index in range(replicate_count)]
    return pl.DataFrame(traits.astype(np.int8) + 1 if is_binary else traits, schema=names, orient="row")


def write_pheno(path: Path, samples: pl.DataFrame, traits: pl.DataFrame) -> None:
    """Write a trait table. Its header has no '#', which PLINK 1.9 would reject."""
    _write_with_header(path, samples.hstack(traits))


def write_gene_list(
    path: Path,
    genes: Mapping[str, NDArray[np.integer]],
    chromosome: Sequence[object] | NDArray[np.generic],
    position: NDArray[np.integer],
) -> None:
    """Write PLINK's gene list (chromosome, start, end, name) from each gene's variant indices."""
    lines = (
        f"{chromosome[indices[0]]}\t{position[indices].min()}\t{position[indices].max()}\t{name}\n"
        for name, indices in genes.items()
    )
    path.write_text("".join(lines), encoding="utf-8")


def write_gmt(path: Path, pathways: Mapping[str, Sequence[str]]) -> None:
    """Write each pathway's gene names as a line of a GMT file."""
    lines = ("\t".join([name, "simulated", *genes]) + "\n" for name, genes in pathways.items())
    path.write_text("".join(lines), encoding="utf-8")


def _assign_sex() -> pl.Expr:
    """Give every sample a sex, since PLINK 1.9 ignores the trait of a sample without one."""
    return 1 + pl.int_range(pl.len()) // 4 % 2


def _write_with_header(path: Path, table: pl.DataFrame) -> None:
    with path.open("wb") as file:
        file.write(("\t".join(table.columns) + "\n").encode())
        file.writelines(map(format_rows, table.iter_slices(max(VALUE_BATCH_SIZE // table.width, 10_000))))
