"""Genes from GTF and GFF3 annotations."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from gxg_cli.errors import make_file_error
from gxg_cli.io.text import iter_numbered_lines

GTF_ATTRIBUTE = re.compile(r'(\w+) +"?([^";]*)')
ENTREZ_ID = re.compile(r"GeneID:(\d+)")


class GeneRecord(NamedTuple):
    """One interval of a gene, as the file spells it."""

    line_number: int
    chromosome: str
    start: str
    end: str
    name: str
    aliases: list[str]
    identifier: str = ""  # Distinguishes genes with the same name; empty if the file has none.


def _iter_features(path: Path) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in iter_numbered_lines(path):
        if line.startswith("##FASTA"):
            return
        if not line.startswith(("#", "track ", "browser ")):
            fields = line.split("\t" if "\t" in line else None, 8)
            if len(fields) < 9:
                raise make_file_error(
                    path, f"GTF and GFF3 have 9 columns, but this line has {len(fields)}.", line_number
                )
            yield line_number, fields


def _choose_identifier(feature_id: str, attributes: str) -> str:
    """Return the Entrez ID if there is one, since NCBI gives each placement of a gene its own feature ID."""
    match = ENTREZ_ID.search(attributes)
    return match[1] if match else feature_id


def read_gtf_genes(path: Path) -> Iterator[GeneRecord]:
    """Yield the `gene` lines or, in a file without them, the extent of each transcript."""
    transcripts: dict[tuple[str, ...], GeneRecord] = {}
    has_genes = False
    for line_number, (chromosome, _, feature_type, start, end, *_, attribute_text) in _iter_features(path):
        if has_genes and feature_type != "gene":
            continue
        attributes = dict(GTF_ATTRIBUTE.findall(attribute_text))
        if not (identifier := attributes.get("gene_id")):
            raise make_file_error(
                path, 'a GTF line needs gene_id "..." in column 9. Is this GFF3?', line_number
            )
        name = attributes.get("gene_name") or attributes.get("gene") or identifier
        aliases = [identifier, *ENTREZ_ID.findall(attribute_text)]
        gene = GeneRecord(
            line_number, chromosome, start, end, name, aliases, _choose_identifier(identifier, attribute_text)
        )
        if feature_type == "gene" or not (start.isdecimal() and end.isdecimal()):
            has_genes = True
            yield gene
        else:
            key = (chromosome, identifier, attributes.get("transcript_id", ""))
            previous = transcripts.get(key, gene)
            transcripts[key] = gene._replace(
                start=min(start, previous.start, key=int), end=max(end, previous.end, key=int)
            )
    if not has_genes:
        yield from transcripts.values()


def read_gff3_genes(path: Path) -> Iterator[GeneRecord]:
    """Yield the gene features of any type, except transcripts with a type such as `pseudogene`."""
    genes: list[tuple[GeneRecord, list[str]]] = []  # With the parent IDs that would make it a transcript.
    gene_ids = set()
    chromosomes = {}  # NCBI names sequences by accession, and gives the chromosome on a `region` line.
    for line_number, (sequence, _, feature_type, start, end, *_, attribute_text) in _iter_features(path):
        if not (
            feature_type.endswith("gene") or feature_type == "region" or attribute_text.startswith("ID=gene:")
        ):
            continue
        pairs = (pair.strip().partition("=") for pair in attribute_text.split(";"))
        attributes = {key: unquote(value) for key, _, value in pairs}
        if feature_type == "region":
            if attributes.get("genome") == "chromosome":
                chromosomes[sequence] = attributes.get("chromosome", sequence)
        elif not attributes.get("ID", "").startswith("transcript:"):
            keys = ("gene_name", "Name", "gene_id", "ID")
            names = [attributes[key].removeprefix("gene:") for key in keys if attributes.get(key)]
            if not names:
                raise make_file_error(
                    path, "a GFF3 gene needs Name= or ID= in column 9. Is this GTF?", line_number
                )
            aliases = [*names[1:], *ENTREZ_ID.findall(attribute_text)]
            feature_id = attributes.get("gene_id") or attributes.get("ID", "").removeprefix("gene:")
            chromosome, identifier = (
                chromosomes.get(sequence, sequence),
                _choose_identifier(feature_id, attribute_text),
            )
            parents = [] if feature_type == "gene" else attributes.get("Parent", "").split(",")
            genes.append(
                (GeneRecord(line_number, chromosome, start, end, names[0], aliases, identifier), parents)
            )
            gene_ids.add(attributes.get("ID"))
    yield from (gene for gene, parents in genes if gene_ids.isdisjoint(parents))
