"""Gene maps: tables of intervals or of SNPs, and annotations, detected from their first lines."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from gxg_cli.data.gene_map import GeneMap
from gxg_cli.errors import make_file_error
from gxg_cli.io.gene_annotations import GeneRecord, read_gff3_genes, read_gtf_genes
from gxg_cli.io.text import iter_numbered_lines

type Row = tuple[int, list[str]]  # A line's number and its fields.

FORMAT_DETECTION_LINE_COUNT = 20
MAX_POSITION = 1 << 36
THOUSANDS_PATTERN = re.compile(r"\d{1,3}([,\s]\d{3})+")
MISSING_NAMES = {"", ".", "-", "na", "nan", "none"}
# The columns of chromosome, start, end and name, where no header names them.
LAYOUTS = {"plink": [0, 1, 2, 3], "bed": [0, 1, 2, 3], "magma": [1, 2, 3, 0]}
MAGMA_SYMBOL_COLUMN = 5
MAGMA_LOCATION = re.compile(r"[^:\s]+:\d+:\d+")
# RefSeq numbers the chromosomes of a species consecutively: those of humans from 1, and of mice from 67.
REFSEQ_CHROMOSOMES = {
    f"NC_{first_number + offset:06}": str(name)
    for first_number, autosome_count in ((1, 22), (67, 19))
    for offset, name in enumerate([*range(1, autosome_count + 1), "X", "Y"])
} | {"NC_012920": "MT", "NC_005089": "MT"}
# Headers, in lower case and without anything but letters and digits.
CHROMOSOME_HEADER = re.compile(r"chr|chrom|chromosome(scaffold)?(name)?|seq(name|names|id)")
START_HEADER = re.compile(r"(gene|chrom|tx|bp)?start(bp|pos|position)?|bp1")
END_HEADER = re.compile(r"(gene|chrom|tx|bp)?(end|stop)(bp|pos|position)?|bp2")
SYMBOL_HEADER = re.compile(r"(gene|hgnc|mgi)?symbol|(external)?genename|name2")
GENE_HEADER = re.compile(r"genes?|name")
GENE_ID_HEADER = re.compile(r"(ensembl|entrez|ncbi).*|(gene)?(stable)?id(version)?")
# The headers of IDs that identify a gene, and not a transcript or a row, in order of preference.
STABLE_GENE_ID_HEADERS = (
    re.compile(r"(ensembl)?gene(stable)?id(version)?|ensembl(id)?"),
    re.compile(r"(entrez|ncbi)(gene)?(id)?"),
)
VARIANT_HEADER = re.compile(r"(snp|rs|variant|marker)s?(id|name)?|id")


def read_gene_map(path: Path, format: str = "auto") -> GeneMap:
    """Read a map in one of the formats of `gene_map_format`."""
    if format == "auto":
        format = _detect_format(path)
    genes = GeneMap(str(path), format)
    if read_assignments := {"snp-table": _read_variant_table, "magma-annot": _read_magma_annotation}.get(
        format
    ):
        genes.variant_assignments += [
            (genes.add_gene(name), variant_id) for variant_id, name in read_assignments(path)
        ]
    else:
        annotation = {"gtf": read_gtf_genes, "gff3": read_gff3_genes}.get(format)
        for gene in annotation(path) if annotation else _read_interval_table(path, format):
            start, end = _require_position(path, gene, gene.start), _require_position(path, gene, gene.end)
            if start > end:
                raise make_file_error(
                    path, f"{gene.name} ends before it starts. Put the smaller first.", gene.line_number
                )
            if not gene.chromosome:
                raise make_file_error(
                    path, f"{gene.name} has no chromosome. Add it, or remove the line.", gene.line_number
                )
            start += format == "bed"
            accession = gene.chromosome.partition(".")[0]
            chromosome = REFSEQ_CHROMOSOMES.get(accession, gene.chromosome.removesuffix(".0"))
            index = genes.add_gene(gene.name, gene.aliases, gene.identifier)
            genes.intervals.append((index, chromosome, start, end))
    if not genes.names:
        raise make_file_error(path, f"no genes were found, reading it as {format}. See `gene_map_format`.")
    return genes


def _parse_base_pairs(text: str) -> int | None:
    """Return the position in `text`, such as 100000, 1e+05, 100000.0 or 100,000; None if it is not one."""
    try:
        value = float(re.sub(r"\D", "", text) if THOUSANDS_PATTERN.fullmatch(text) else text)
    except ValueError:
        return None
    return int(value) if 0 <= value < MAX_POSITION and value.is_integer() else None


def _require_position(path: Path, gene: GeneRecord, text: str) -> int:
    if (position := _parse_base_pairs(text)) is None:
        problem = f"'{text}' is not a position in base pairs. Correct it, or check `gene_map_format`."
        raise make_file_error(path, problem, gene.line_number)
    return position


def normalize_headers(fields: list[str]) -> list[str]:
    """Return `fields` in lower case, with only their letters and digits."""
    return [re.sub(r"[^a-z0-9]", "", field.lower()) for field in fields]


def _find_columns(fields: list[str], *patterns: re.Pattern[str]) -> list[int]:
    """Return the indices of the header `fields` that match, in the order of `patterns`."""
    headers = normalize_headers(fields)
    return [column for pattern in patterns for column, name in enumerate(headers) if pattern.fullmatch(name)]


def _find_interval_columns(fields: list[str]) -> list[int] | None:
    """Return the columns of chromosome, start, end and gene names; None unless `fields` is such a header."""
    position_columns = [
        _find_columns(fields, pattern)[:1] for pattern in (CHROMOSOME_HEADER, START_HEADER, END_HEADER)
    ]
    names = _find_columns(fields, SYMBOL_HEADER, GENE_HEADER, GENE_ID_HEADER)
    return [column for (column,) in position_columns] + names if all(position_columns) and names else None


def _find_variant_columns(fields: list[str]) -> list[int] | None:
    """Return the columns of variant ID and gene; None unless `fields` is such a header."""
    id_column = _find_columns(fields, VARIANT_HEADER)[:1]
    gene_column = [
        column
        for column in _find_columns(fields, SYMBOL_HEADER, GENE_HEADER, GENE_ID_HEADER)
        if column not in id_column
    ][:1]
    return id_column + gene_column if id_column and gene_column else None


def _is_header(fields: list[str]) -> bool:
    return bool(_find_interval_columns(fields) or _find_variant_columns(fields))


def _read_rows(path: Path) -> tuple[list[str], list[Row]]:
    """Return the header, which is empty if there is none, and the data rows."""
    rows = [
        (line_number, fields)
        for line_number, line in iter_numbered_lines(path)
        if any(fields := split_fields(line))
    ]
    header: list[str] = []
    for index, (_, fields) in enumerate(rows[:FORMAT_DETECTION_LINE_COUNT]):
        if _is_header(fields):
            header, rows = fields, rows[index + 1 :]
            break
    return header, [row for row in rows if not _is_comment(row[1]) and row[1] != header]


def split_fields(line: str) -> list[str]:
    """Split `line` at tabs, or else at commas, semicolons or white space."""
    if "\t" in line:
        fields = line.split("\t")
    else:
        separator = re.search(r"[,;]", line)
        is_space_separated = (
            len(line[: separator.start()].split()) > 1 and line.count(" ") <= 1 if separator else True
        )
        fields = line.split() if is_space_separated or not separator else line.split(separator[0])
    return [field.strip(' "') for field in fields]


def _is_comment(fields: list[str]) -> bool:
    return fields[0].startswith("#") or fields[0].partition(" ")[0] in ("track", "browser")


def _detect_format(path: Path) -> str:
    lines = (line for _, line in iter_numbered_lines(path) if not line.startswith("##"))
    rows = [
        fields for fields in map(split_fields, islice(lines, 5 * FORMAT_DETECTION_LINE_COUNT)) if any(fields)
    ]
    has_bed_suffix = ".bed" in (suffix.lower() for suffix in path.suffixes[-2:])
    for fields in rows[:FORMAT_DETECTION_LINE_COUNT]:
        if _find_interval_columns(fields):
            return "bed" if has_bed_suffix or "chromstart" in normalize_headers(fields) else "plink"
        if _find_variant_columns(fields):
            return "snp-table"
    has_track = any(fields[0].startswith(("track", "browser")) for fields in rows)
    rows = [fields for fields in rows if not _is_comment(fields)][:FORMAT_DETECTION_LINE_COUNT]
    if not rows:
        raise make_file_error(path, "no genes were found: it is empty, or holds only comments.")

    if all(row[1:] and MAGMA_LOCATION.fullmatch(row[1]) for row in rows):
        return "magma-annot"

    def has_positions(width: int, *columns: int) -> bool:
        """Return whether at least half of the rows have `width` fields, with positions in `columns`."""
        values = [[_parse_base_pairs(row[column]) for column in columns] for row in rows if len(row) >= width]
        return 2 * sum(None not in positions for positions in values) >= len(rows)

    if has_positions(9, 3, 4) and not has_positions(9, 1, 2):
        return "gtf" if any(re.search(r'gene_id[ "]', " ".join(row[8:])) for row in rows) else "gff3"
    if has_bed_suffix or has_track:
        return "bed"
    # A chromosome's number is small, and the start of a gene is not.
    if has_positions(4, 2, 3) and not any(row[1:] and (_parse_base_pairs(row[1]) or 0) > 99 for row in rows):
        return "magma"
    if has_positions(3, 1, 2):
        return "bed" if has_positions(6, 4) and rows[-1][5:6] in (["+"], ["-"], ["."]) else "plink"
    if all(len(row) <= 2 or not any(row[2:]) for row in rows):
        return "snp-table"
    raise make_file_error(
        path,
        "this is no known kind of gene map. Give its format with `gene_map_format`, or give it a header "
        "with the columns CHR, START, END and GENE, or SNP and GENE.",
    )


def _read_interval_table(path: Path, format: str) -> Iterator[GeneRecord]:
    header, rows = _read_rows(path)
    layout = _find_interval_columns(header)
    id_columns = (
        [0] if format == "magma" and not layout else _find_columns(header, *STABLE_GENE_ID_HEADERS)[:1]
    )
    for line_number, fields in rows:
        columns = layout or LAYOUTS[format]
        if len(fields) <= max(columns[:4]):
            problem = f"a gene needs chromosome, start, end and name, but this line has {len(fields)} fields."
            raise make_file_error(path, problem, line_number)
        chromosome, start, end, *names = (fields[column] for column in columns if column < len(fields))
        if format == "magma" and not layout:
            names = fields[MAGMA_SYMBOL_COLUMN : MAGMA_SYMBOL_COLUMN + 1] + names
        if names := [name for name in names if name.lower() not in MISSING_NAMES]:
            ids = (fields[column] for column in id_columns if column < len(fields))
            identifier = next((value for value in ids if value.lower() not in MISSING_NAMES), "")
            yield GeneRecord(line_number, chromosome, start, end, names[0], names[1:], identifier)


def _read_magma_annotation(path: Path) -> Iterator[tuple[str, str]]:
    """Yield (variant ID, gene name) from the lines "GENE CHROMOSOME:START:END ID..." of a .genes.annot."""
    for line_number, line in iter_numbered_lines(path):
        if not line.startswith("#"):
            name, *fields = line.split()
            if not fields or not MAGMA_LOCATION.fullmatch(fields[0]):
                raise make_file_error(path, "column 2 must be CHROMOSOME:START:END.", line_number)
            # MAGMA writes NA for a gene without variants. That ID matches none, but adds the gene.
            yield from ((variant_id, name) for variant_id in fields[1:] or ["NA"])


def _read_variant_table(path: Path) -> Iterator[tuple[str, str]]:
    """Yield (variant ID, gene name). A cell may list several genes, or none."""
    header, rows = _read_rows(path)
    id_column, gene_column = _find_variant_columns(header) or (0, 1)
    for _, fields in rows:
        if len(fields) > max(id_column, gene_column) and fields[id_column] != ".":
            for name in re.split(r" *[,;|] *", fields[gene_column]):
                if name.lower() not in MISSING_NAMES:
                    yield fields[id_column], name
