"""Writers of .pgen, VCF and BGEN files for tests. Values count ALT (allele A), with -9 where missing."""

import numpy as np
import pgenlib

VCF_HEADER = (
    "##fileformat=VCFv4.2\n"
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    '##FORMAT=<ID=GP,Number=G,Type=Float,Description="">\n'
    "##contig=<ID=1>\n"
)
GT_BY_CALL = {0: "0/0", 1: "0|1", 2: "1/1", -9: "./."}


def list_variants(variant_count, chromosomes=None):
    """Return CHROM, POS and ID of each variant, as `InputFixture.write_fileset` writes them."""
    chromosomes = chromosomes or [1] * variant_count
    return [(chromosome, 100 * (index + 1), f"rs{index}") for index, chromosome in enumerate(chromosomes)]


def open_pgen_writer(input_files, alts, chromosomes=None, sex=None, sample_count=None, **options):
    """Write p.pvar and p.psam, and return a writer of p.pgen."""
    sample_count = sample_count or input_files.sample_count
    rows = zip(list_variants(len(alts), chromosomes), alts, strict=True)
    lines = ("{}\t{}\t{}\tG\t{}\t.\tNote=a b\n".format(*variant, alt) for variant, alt in rows)
    input_files.write_file(
        "p.pvar", "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tINFO\n" + "".join(lines)
    )
    sex, trait = ["NA"] * sample_count if sex is None else sex, np.resize(input_files.trait, sample_count)
    lines = (f"s{index}\t{sex[index]}\t{trait[index]}\n" for index in range(sample_count))
    input_files.write_file("p.psam", "#IID\tSEX\tBMI\n" + "".join(lines))
    return pgenlib.PgenWriter(bytes(input_files.directory / "p.pgen"), sample_count, len(alts), **options)


def write_dosage_pgen(input_files, dosages, chromosomes=None, sex=None):
    """Write the fileset `p`, and return its prefix."""
    alts, sample_count = ["A"] * len(dosages), len(dosages[0])
    with open_pgen_writer(input_files, alts, chromosomes, sex, sample_count, dosage_present=True) as writer:
        writer.append_dosages_batch(np.ascontiguousarray(dosages, np.float32))
    return str(input_files.directory / "p")


def format_vcf(format_field, cells, chromosomes=None, alt="A", header=VCF_HEADER):
    """Return a VCF with one record for each row of `cells`. The samples are s0, s1, ..."""
    sample_ids = [f"s{index}" for index in range(len(cells[0]))]
    rows = [["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *sample_ids]]
    for variant, row in zip(list_variants(len(cells), chromosomes), cells, strict=True):
        rows.append([*variant, "G", alt, ".", ".", ".", format_field, *row])
    return header + "".join("\t".join(map(str, row)) + "\n" for row in rows)


def format_gt_vcf(calls, chromosomes=None):
    """Return a VCF of hard calls."""
    return format_vcf("GT", [[GT_BY_CALL[call] for call in row] for row in calls], chromosomes)


def format_ds_vcf(dosages, chromosomes=None):
    """Return a VCF of dosages."""
    return format_vcf("DS", np.where(dosages == -9, ".", dosages.astype(str)), chromosomes)


def compute_probabilities(dosages):
    """Return genotype probabilities with these means, shape (..., 3), NaN where missing."""
    frequencies = np.where(dosages == -9, np.nan, dosages / 2).astype(float)
    return np.stack([(1 - frequencies) ** 2, 2 * frequencies * (1 - frequencies), frequencies**2], axis=-1)


def write_bgen(
    path, probabilities, alleles=("G", "A"), has_sample_ids=True, compression="zlib", layout=2, **options
):
    """Write one variant for each array of `probabilities`. `options` go to `add_variant`."""
    from bgen import BgenWriter

    sample_count = len(probabilities[0])
    sample_ids = [f"s{index}" for index in range(sample_count)] if has_sample_ids else []
    with BgenWriter(path, sample_count, sample_ids, compression, layout) as writer:
        for (_, position, rsid), values in zip(list_variants(len(probabilities)), probabilities, strict=True):
            writer.add_variant(f"1:{position}", rsid, "1", position, list(alleles), values, **options)
    return path
