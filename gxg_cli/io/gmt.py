"""Sets of genes: a GMT file of pathways, or a plain list."""

import re
from pathlib import Path

from gxg_cli.data.gene_map import GeneMap
from gxg_cli.errors import make_file_error
from gxg_cli.io.gene_maps import split_fields
from gxg_cli.io.gene_pair_lists import find_pair_columns
from gxg_cli.io.text import iter_numbered_lines

MIN_PAIR_ROW_FRACTION = 0.25  # A map may lack many genes of a pair table.


def read_gmt(*paths: Path) -> dict[str, list[str]]:
    """Return the genes of each set by name. Lines with the same name, in any file, make one set."""
    sets: dict[str, list[str]] = {}
    for path in paths:
        for name, genes in _read_gmt_file(path).items():
            sets.setdefault(name, []).extend(genes)
    return sets


def _read_gmt_file(path: Path) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for line_number, line in iter_numbered_lines(path):
        if line.startswith("#"):
            continue
        if "\t" not in line:
            problem = "a GMT line has a name, a description and genes, separated by tabs; this has no tab."
            raise make_file_error(path, problem, line_number)
        name, _, *genes = (field.strip(' "') for field in line.split("\t"))
        if not name and any(genes):
            raise make_file_error(path, "the set has no name. Put one before the first tab.", line_number)
        if name:
            # Enrichr writes a weight after each gene, as in "TP53,1.0".
            sets.setdefault(name, []).extend(gene.partition(",")[0] for gene in genes if gene)
    if not any(sets.values()):
        raise make_file_error(
            path, "it has no genes. They start in column 3, after a name and a description."
        )
    return sets


def read_gene_list(gene_map: GeneMap, *paths: Path) -> list[str]:
    """Return the names or IDs in all files, separated by lines, spaces or commas. `#` starts a comment."""
    return [gene for path in paths for gene in _read_gene_list_file(gene_map, path)]


def _read_gene_list_file(gene_map: GeneMap, path: Path) -> list[str]:
    lines = [line for _, line in iter_numbered_lines(path)]
    rows = [row for line in lines if (row := re.findall(r'[^\s,;"]+', line.partition("#")[0]))]
    if _is_pair_table(gene_map, lines, rows):
        raise make_file_error(
            path,
            "it lists gene pairs. Pass it as `gene_pairs` to test those pairs, or give one gene on each line "
            "to test all pairs of the genes.",
        )
    genes = [gene for row in rows for gene in row]
    if genes and re.fullmatch(r"genes?|(gene_?)?(symbol|name|id)", genes[0], re.IGNORECASE):
        del genes[0]
    if not genes:
        raise make_file_error(path, "it lists no genes. Give one name or ID a line.")
    return genes


def _is_pair_table(gene_map: GeneMap, lines: list[str], rows: list[list[str]]) -> bool:
    """Return whether the file has the header of a pair table, or mostly two different genes in a row."""
    if len(rows) < 2 or min(map(len, rows)) < 2:
        return False
    if (columns := find_pair_columns(header := split_fields(lines[0]))) and not gene_map.find_genes(
        header[columns[0][0]]
    ):
        return True
    gene_counts = [len({genes[0] for name in row if (genes := gene_map.find_genes(name))}) for row in rows]
    return gene_counts.count(2) > max(
        MIN_PAIR_ROW_FRACTION * len(rows), sum(count > 2 for count in gene_counts)
    )
