"""Lists of gene pairs: two columns of names, and the tables of STRING and BioGRID."""

import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gxg_cli.data.gene_map import GenePairList
from gxg_cli.errors import make_file_error
from gxg_cli.io.gene_maps import MISSING_NAMES, normalize_headers, split_fields
from gxg_cli.io.text import iter_numbered_lines

HEADER_SEARCH_LINE_COUNT = 50  # BioGRID's oldest format has a preamble of 35 lines.
# The normalized headers of the columns that name a gene, in order of preference. Each ends in 1, 2, a or b.
NAME_HEADERS = (
    re.compile(r"(officialsymbol(interactor)?|preferredname|(gene)?(symbol|name)|gene|node)([12ab])"),
    re.compile(r"((entrezgene|systematicname|id|altids?)?interactor|protein|stringid|geneid)([12ab])"),
)
EDGE_LIST_HEADERS = (["from", "to"], ["source", "target"])
STRING_NAMES_HEADER = ["stringproteinid", "preferredname"]
STRING_ID = re.compile(r"\d+\.(\S+)")  # A taxon ID, then a protein or locus name.
MITAB_GENE_NAME = re.compile(r"locuslink:([^|(]+)")


def find_pair_columns(fields: list[str]) -> tuple[list[int], list[int]] | None:
    """Return the columns that name the first gene and the second; None unless `fields` is such a header."""
    headers = normalize_headers(fields)
    if headers[:2] in EDGE_LIST_HEADERS:
        return [0], [1]
    columns = [
        index for pattern in NAME_HEADERS for index, name in enumerate(headers) if pattern.fullmatch(name)
    ]
    first, second = ([index for index in columns if headers[index][-1] in ends] for ends in ("1a", "2b"))
    return (first, second) if first and second else None


def read_gene_pairs(*paths: Path) -> GenePairList:
    """Read the gene pairs of all `paths`.

    One of them may be STRING's `protein.info` table, which gives the gene symbols of its protein IDs.
    """
    index_by_cells: dict[tuple[str, ...], int] = {}
    symbols: dict[str, str] = {}
    gene_indices = array("i")
    for path in paths:
        rows = _iter_rows(path)
        head = list(islice(rows, HEADER_SEARCH_LINE_COUNT))
        if head and normalize_headers(head[0][1])[:2] == STRING_NAMES_HEADER:
            symbols |= {fields[0]: fields[1] for _, fields in chain(head[1:], rows) if len(fields) > 1}
            continue
        for cells in _iter_gene_cells(path, head, rows):
            gene_indices.append(index_by_cells.setdefault(cells, len(index_by_cells)))
    if not gene_indices:
        raise make_file_error(paths[0], "it lists no gene pairs. Give two names or IDs on each line.")
    spellings = [
        tuple(name for cell in cells for name in _list_spellings(cell, symbols)) or cells
        for cells in index_by_cells
    ]
    return GenePairList(", ".join(map(str, paths)), spellings, np.array(gene_indices).reshape(-1, 2))


def _iter_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    return (
        (number, fields) for number, line in iter_numbered_lines(path) if any(fields := split_fields(line))
    )


def _iter_gene_cells(
    path: Path, head: list[tuple[int, list[str]]], rows: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[str, ...]]:
    """Yield the cells that name the first gene, then the second, of each data row of `head` and `rows`."""
    columns = [0], [1]
    for index, (_, fields) in enumerate(head):
        # Only the first line can be a bare "GENE1 GENE2" header: later, these are names of genes.
        is_first = all(other[0].startswith("#") for _, other in head[:index])
        if (is_first or normalize_headers(fields)[0] == "interactora") and (
            found := find_pair_columns(fields)
        ):
            columns, head = found, head[index + 1 :]
            break
    field_count = 1 + max(chain(*columns))
    for line_number, fields in chain(head, rows):
        if fields[0].startswith("#"):
            continue
        if len(fields) < field_count:
            problem = f"a gene pair needs {field_count} fields, but this line has {len(fields)}."
            raise make_file_error(path, f"{problem} For a list of single genes, use `genes`.", line_number)
        for gene_columns in columns:
            yield tuple(fields[column] for column in gene_columns)


def _list_spellings(cell: str, symbols: dict[str, str]) -> list[str]:
    """Return the names or IDs by which a gene map may know the gene in `cell`."""
    if cell in symbols:
        return [symbols[cell], cell.partition(".")[2]]
    if match := STRING_ID.fullmatch(cell):
        return [cell, match[1]]
    return MITAB_GENE_NAME.findall(cell) or ([] if cell.lower() in MISSING_NAMES else [cell])
