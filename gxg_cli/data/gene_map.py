"""Gene positions and names, and the assignment of variants to genes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.chromosomes import (
    HUMAN_AUTOSOME_COUNT,
    PSEUDOAUTOSOMAL_NAMES,
    build_number_aliases,
    normalize_chromosome_name,
)
from gxg_cli.data.cohort import UNPLACED, VariantTable
from gxg_cli.errors import make_file_error

ENSEMBL_VERSION = re.compile(r"^(ens[a-z]*\d+)\.\d+.*", re.IGNORECASE)
HUMAN_NUMBER_ALIASES = build_number_aliases(HUMAN_AUTOSOME_COUNT)


def _strip_version(name: str) -> str:
    return ENSEMBL_VERSION.sub(r"\1", name)


def normalize_gene_name(name: str) -> str:
    """Return `name` without letter case and Ensembl version, for matching when no spelling is exact."""
    return _strip_version(name).casefold()


def format_example_names(names: Iterable[str]) -> str:
    """Return the first three distinct `names`, joined for a message."""
    return ", ".join(list(dict.fromkeys(names))[:3])


@dataclass(frozen=True)
class GenePairList:
    """The gene pairs that a file lists."""

    source: str
    spellings: list[tuple[str, ...]]  # The names and IDs of each distinct gene, in order of preference.
    pairs: NDArray[np.int32]  # Indices into `spellings`, shape (pair_count, 2).


@dataclass
class GeneMap:
    """Genes, indexed in order of appearance, as intervals or as lists of variant IDs."""

    source: str
    format: str
    names: list[str] = field(default_factory=list)
    intervals: list[tuple[int, str, int, int]] = field(default_factory=list)  # Gene, chromosome, start, end.
    variant_assignments: list[tuple[int, str]] = field(default_factory=list)  # Gene and SNP ID.
    _by_identity: dict[tuple[str, str], int] = field(default_factory=dict)  # By name and identifier.
    _identifiers: list[str] = field(default_factory=list)
    # The genes of each spelling: exact names, exact aliases, then both after `normalize_gene_name`.
    _indexes: tuple[dict[str, list[int]], ...] = field(default_factory=lambda: ({}, {}, {}, {}))

    def add_gene(self, name: str, aliases: Iterable[str] = (), identifier: str = "") -> int:
        """Return the index of the gene with this name and identifier, adding it if it is new.

        Letter case is significant. Genes that share a name are renamed to NAME_IDENTIFIER.
        """
        exact_name, identifier = _strip_version(name), _strip_version(identifier)
        gene = self._by_identity.setdefault((exact_name, identifier), len(self.names))
        if gene == len(self.names):
            self.names.append(name)
            self._identifiers.append(identifier)
            if same_name_genes := self._indexes[0].get(exact_name):
                for other in (same_name_genes[0], gene):
                    if self._identifiers[other]:
                        self.names[other] = f"{name}_{self._identifiers[other]}"
                        self._add_spelling(self.names[other], other, is_alias=True)
            self._add_spelling(name, gene, is_alias=False)
        for alias in aliases:
            self._add_spelling(alias, gene, is_alias=True)
        return gene

    def _add_spelling(self, spelling: str, gene: int, is_alias: bool) -> None:
        keys = (_strip_version(spelling), normalize_gene_name(spelling))
        for index, key in zip(self._indexes[is_alias::2], keys, strict=True):
            if gene not in (genes := index.setdefault(key, [])):
                genes.append(gene)

    def find_genes(self, name: str) -> list[int]:
        """Return the indices of the genes with this name or ID. An exact spelling takes precedence."""
        keys = [_strip_version(name)] * 2 + [normalize_gene_name(name)] * 2
        return next((index[key] for index, key in zip(self._indexes, keys, strict=True) if key in index), [])

    def assign_variants(self, variants: VariantTable, window_kb: float) -> list[NDArray[np.int64]]:
        """Return the sorted variant indices of each gene, including those within `window_kb` of it."""
        indices_by_gene = (
            self._assign_variants_by_position(variants, round(window_kb * 1000))
            if self.intervals
            else self._assign_variants_by_id(variants)
        )
        no_indices = np.empty(0, np.int64)
        return [
            np.unique(np.concatenate(indices_by_gene[gene])) if gene in indices_by_gene else no_indices
            for gene in range(len(self.names))
        ]

    def get_gene_names(
        self, variants: VariantTable, window_kb: float, indices: NDArray[np.int64]
    ) -> pl.Series:
        """Return the comma-separated genes of each variant in `indices`; null where there is none."""
        is_requested = np.zeros(len(variants), bool)
        is_requested[indices] = True
        genes = defaultdict(list)
        for name, members in zip(self.names, self.assign_variants(variants, window_kb), strict=True):
            for variant_index in members[is_requested[members]].tolist():
                genes[variant_index].append(name)
        names_by_variant = {variant_index: ",".join(sorted(names)) for variant_index, names in genes.items()}
        return pl.Series(
            [names_by_variant.get(variant_index) for variant_index in indices.tolist()], dtype=pl.String
        )

    def find_off_chromosome_genes(self, variants: VariantTable) -> set[int]:
        """Return the indices of the genes that lie only on chromosomes without a placed variant."""
        fileset_names = _select_placed_variants(variants)["CHROM"].unique().to_list()
        keys = build_chromosome_keys(fileset_names, self._list_chromosomes(), variants.chromosome_aliases)
        fileset_keys = {keys[name] for name in fileset_names}
        on_chromosome_genes = {
            gene for gene, chromosome, _, _ in self.intervals if keys[chromosome] in fileset_keys
        }
        return {interval[0] for interval in self.intervals} - on_chromosome_genes

    def _list_chromosomes(self) -> list[str]:
        return list(dict.fromkeys(interval[1] for interval in self.intervals))

    def _assign_variants_by_id(self, variants: VariantTable) -> dict[int, list[NDArray[np.int64]]]:
        assignments = pl.DataFrame(
            self.variant_assignments, schema={"gene": pl.Int64, "ID": pl.String}, orient="row"
        )
        matched = assignments.join(variants.labels.select("ID").with_row_index("variant_index"), on="ID")
        if matched.is_empty():
            raise make_file_error(
                self.source,
                f"none of its SNPs ({format_example_names(assignments['ID'].head(50))}) is among those "
                f"analyzed ({format_example_names(variants.labels['ID'].head(50))}). "
                "Its columns must be SNP ID, then gene.",
            )
        return {
            gene: [np.array(indices_by_gene)]
            for gene, indices_by_gene in matched.group_by("gene").agg("variant_index").iter_rows()
        }

    def _assign_variants_by_position(
        self, variants: VariantTable, window_bp: int
    ) -> dict[int, list[NDArray[np.int64]]]:
        placed, map_names = _select_placed_variants(variants), self._list_chromosomes()
        fileset_names = placed["CHROM"].unique(maintain_order=True).to_list()
        keys = build_chromosome_keys(fileset_names, map_names, variants.chromosome_aliases)
        if not {keys[name] for name in fileset_names} & {keys[name] for name in map_names}:
            raise make_file_error(
                self.source,
                f"none of its chromosomes ({format_example_names(map_names)}) has a SNP with a position; "
                f"those lie on {format_example_names(fileset_names) or 'none'}. "
                "Use a map of these chromosomes, or a table of SNP and gene. "
                "NCBI's GFF3 files translate accessions to chromosomes for any species.",
            )
        chromosomes = {}
        for key, members in placed.group_by(pl.col("CHROM").replace(keys)).agg("variant_index").iter_rows():
            indices = np.array(members)
            indices = indices[np.argsort(variants.positions[indices])]
            chromosomes[key] = indices, variants.positions[indices]
        indices_by_gene = defaultdict(list)
        for gene, chromosome, start_bp, end_bp in self.intervals:
            if keys[chromosome] in chromosomes:
                indices, positions = chromosomes[keys[chromosome]]
                start, stop = positions.searchsorted((start_bp - window_bp, end_bp + window_bp + 1))
                if start < stop:
                    indices_by_gene[gene].append(indices[start:stop])
        return indices_by_gene


def _select_placed_variants(variants: VariantTable) -> pl.DataFrame:
    return (
        variants.labels.select("CHROM")
        .with_row_index("variant_index")
        .filter(variants.chromosome_codes != UNPLACED)
    )


def build_chromosome_keys(
    fileset_names: list[str], map_names: list[str], aliases: dict[str, str]
) -> dict[str, str]:
    """Return one spelling for each chromosome name of the fileset and of the gene map.

    The fileset's `aliases` apply to the map too. 23 is X if either has X and no number above 22.
    """
    keys = {
        name: normalize_chromosome_name(name).upper().removeprefix("CHR")
        for name in fileset_names + map_names
    }
    if "X" not in {keys[name] for name in map_names}:
        keys = {name: aliases.get(key, key) for name, key in keys.items()}
    for names in (fileset_names, map_names):
        normalized_names = {keys[name] for name in names}
        if "X" in normalized_names and not any(
            key.isdecimal() and int(key) > HUMAN_AUTOSOME_COUNT for key in normalized_names
        ):
            keys = {name: HUMAN_NUMBER_ALIASES.get(key, key) for name, key in keys.items()}
    return {name: "X" if key in PSEUDOAUTOSOMAL_NAMES else key for name, key in keys.items()}
