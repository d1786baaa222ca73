"""VCF and BGEN files of one variant, on which `gxg compile` runs the readers."""

from pathlib import Path

import numpy as np
from bgen import BgenWriter
from numpy.typing import NDArray

VCF_HEADER = """\
##fileformat=VCFv4.2
##contig=<ID=1>
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=DS,Number=1,Type=Float,Description="Dosage">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"""


def write_vcf(path: Path, sample_ids: list[str], field: str, values: NDArray[np.generic]) -> None:
    """Write `values` as the FORMAT `field` "GT" or "DS"."""
    lines = [VCF_HEADER, *sample_ids], ["1\t1\tsnp\tA\tC\t.\t.\t.", field, *map(str, values)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))


def write_bgen(path: Path, sample_ids: list[str], probabilities: NDArray[np.float64], bit_depth: int) -> None:
    """Write the genotype `probabilities` (sample_count, 3)."""
    with BgenWriter(path, len(sample_ids), sample_ids) as writer:
        writer.add_variant("snp", "snp", "1", 1, ["A", "C"], probabilities, bit_depth=bit_depth)
