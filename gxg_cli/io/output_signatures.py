"""Recognition of gxg's own output files, of any release, by their content."""

import gzip
import re
import zlib
from pathlib import Path

FIGURE_MARKER = "gxg figure"  # In the metadata of each figure since release 0.2.0.
FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
HEADER_BYTE_COUNT = 4096
MAX_SEARCHED_BYTE_COUNT = 1 << 27
PAIR_HEADER = rb"#CHROM1\tPOS1\tID1\tA1_1\tA2_1\tA1_FREQ1\tCHROM2\tPOS2\tID2\tA1_2\tA2_2\tA1_FREQ2\t"

# File name pattern -> pattern of the first bytes. New columns go last, so these hold for every release.
HEADER_PATTERNS = {
    r"\.screen\.tsv(\.gz)?$": rb"#CHROM\tPOS\tID\tA1\tA2\tA1_FREQ\tOBS_CT\tBETA_LATENT\tD_LATENT\t",
    r"\.pairs\.tsv(\.gz)?$": PAIR_HEADER + rb"OBS_CT\tJOINT_CT\tR2\tBETA_INT\t",
    r"\.cells\.tsv(\.gz)?$": PAIR_HEADER + rb"CLUMP\tCALL\tP\tP_RANK_NORMAL\t",
    r"\.findings\.tsv(\.gz)?$": rb"#TRAIT\t[^\n]*\tP_ADJ_STUDY\tQ_STUDY",
    r"\.pathgxg\.tsv(\.gz)?$": rb"#TERM\tGENE1\tGENE2\tSNP_CT1\tSNP_CT2\tPATHWAY_CT\t",
    r"\.gene_pairs\.tsv(\.gz)?$": rb"#GENE1\tGENE2\tSNP_CT1\tSNP_CT2\tPATHWAY_CT\tP\t",
    r"\.tuning\.tsv(\.gz)?$": rb"#RATIO\tSTEP\tLAMBDA1\tLAMBDA2\tGENE_CT\t",
    r"\.power\.tsv$": rb"#SAMPLES\tSNPS\tH2\tMAF\tLD\tT_LATENT\t",
    r"\.json$": rb'\{\s*"values": \{\s*"version": "[^"]*",\s*"analysis": ',
    r"\.log$": rb"Version: gxg ",
    r"\.(checkpoint|shard|prepared)$": rb"gxg work file, format ",
    r"\.html$": rb"(?s)<!DOCTYPE html>.*: gene-gene interactions</title>",
}


def is_gxg_output(path: Path) -> bool:
    """Return True if the regular file `path` has the content that gxg writes under such a name."""
    if path.suffix in FIGURE_SUFFIXES:
        content = _read_start(path, MAX_SEARCHED_BYTE_COUNT)
        return FIGURE_MARKER.encode() in content or _is_figure_of_first_release(path, content)
    return any(
        re.search(name_pattern, path.name) and re.match(header_pattern, _read_start(path, HEADER_BYTE_COUNT))
        for name_pattern, header_pattern in HEADER_PATTERNS.items()
    )


def _is_figure_of_first_release(path: Path, content: bytes) -> bool:
    """Return True for a Matplotlib figure beside a page or power log of 0.1.0, which wrote no marker."""
    stem = path.with_suffix("")
    companion_path = path.with_suffix(".log") if stem.suffix == ".power" else stem.with_suffix(".html")
    return (
        re.search(rb'Matplotlib|id="figure_1"', content) is not None
        and companion_path.is_file()
        and b"gxg 0.1.0" in _read_start(companion_path, MAX_SEARCHED_BYTE_COUNT)
    )


def _read_start(path: Path, byte_count: int) -> bytes:
    """Return up to `byte_count` decompressed bytes; none if a .gz file is not valid gzip."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return file.read(byte_count)
    except gzip.BadGzipFile, EOFError, zlib.error:
        return b""
