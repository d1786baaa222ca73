"""Chromosome names and PLINK's chromosome numbering."""

import re

HUMAN_AUTOSOME_COUNT = 22
NON_AUTOSOME_NAMES = ("X", "Y", "XY", "MT", "PAR1", "PAR2")  # In PLINK's numbering.
PSEUDOAUTOSOMAL_NAMES = ("XY", "PAR1", "PAR2")
UNKNOWN_CHROMOSOME = "0"
HUMAN_ACCESSIONS = {"NC_000023": "X", "NC_000024": "Y", "NC_012920": "MT"}


def normalize_chromosome_name(name: str) -> str:
    """Return the canonical name: `1` for `chr01`, `X` for `chrx` or `0X`. Scaffolds keep their names."""
    known = re.fullmatch(r"(?:CHR)?0*(?:([0-9]{1,9})(?:\.0)?|(X|Y|XY|MT?|PAR[12]))", name.upper())
    if not known:
        return HUMAN_ACCESSIONS.get(name.partition(".")[0], name)
    return "MT" if known[2] == "M" else known[1] or known[2]


def build_number_aliases(autosome_count: int | None) -> dict[str, str]:
    """Return the chromosome that each number above `autosome_count` denotes in PLINK's numbering."""
    if autosome_count is None:
        return {}
    return {str(autosome_count + offset): name for offset, name in enumerate(NON_AUTOSOME_NAMES, 1)}
