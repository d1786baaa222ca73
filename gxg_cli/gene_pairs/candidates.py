"""Selection of the pathways and the genes to analyze."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import VariantTable
from gxg_cli.data.gene_map import GeneMap, GenePairList, format_example_names, normalize_gene_name
from gxg_cli.errors import GxgError
from gxg_cli.gene_pairs.pair_set import ListedPairs
from gxg_cli.runtime.summary import record_detail, record_info, record_values, record_warning

SUGGESTION_COUNT = 3

type GeneKey = int | str  # A gene's index in the map or, if the map lacks it, its normalized name.


@dataclass(frozen=True)
class CandidateGenes:
    """The requested genes and pathways, before variants are assigned to them."""

    gene_map: GeneMap
    pathways: dict[str, frozenset[GeneKey]]  # Two pathways may have the same members.
    genes: dict[GeneKey, str]  # The name by which each gene was requested.
    has_gmt: bool


def select_pathways(
    gene_sets: Mapping[str, list[str]], names: Sequence[str], pattern: re.Pattern[str] | None, source: str
) -> dict[str, list[str]]:
    """Return the sets in `names` (case-insensitive) or matching `pattern`; all sets if neither is given."""
    if not names and pattern is None:
        return dict(gene_sets)
    name_by_key = {name.casefold(): name for name in gene_sets}
    selected_names = set()
    for name in names:
        if (key := name.strip().casefold()) not in name_by_key:
            similar_keys = sorted((other for other in name_by_key if key in other), key=len)
            similar_keys += difflib.get_close_matches(key, name_by_key, SUGGESTION_COUNT, 0.0)
            suggestions = format_example_names(f"'{name_by_key[other]}'" for other in similar_keys)
            raise GxgError(f"{source} has no pathway '{name}'. The nearest names are {suggestions}.")
        selected_names.add(name if name in gene_sets else name_by_key[key])
    if pattern is not None:
        matching_names = set(filter(pattern.search, gene_sets))
        if not matching_names:
            raise GxgError(
                f"No pathway name in {source} matches '{pattern.pattern}'. "
                f"It has {format_example_names(gene_sets)}..."
            )
        selected_names |= matching_names
    return {name: genes for name, genes in gene_sets.items() if name in selected_names}


def _resolve_gene_names(gene_map: GeneMap, names: Collection[str]) -> dict[GeneKey, str]:
    name_by_key: dict[GeneKey, str] = {}
    for name in names:
        matches: Sequence[GeneKey] = gene_map.find_genes(name)
        name_by_key |= dict.fromkeys(matches or [normalize_gene_name(name)], name)
    return name_by_key


def _check_any_gene_mapped(gene_map: GeneMap, genes: dict[GeneKey, str], source: str) -> None:
    if all(isinstance(key, str) for key in genes):
        raise GxgError(
            f"None of the genes of {source} ({format_example_names(genes.values())}) is in {gene_map.source} "
            f"({format_example_names(gene_map.names)}). Use one kind of ID in both, or a map that has "
            "symbols and IDs, such as MAGMA's gene.loc, a GTF or a GFF3."
        )


def find_candidates(
    gene_map: GeneMap, gene_sets: Mapping[str, list[str]], listed_genes: Sequence[str] | None
) -> CandidateGenes:
    """Return as candidates `listed_genes`, else the members of `gene_sets`, else all genes of the map."""
    pathways = {
        name: frozenset(_resolve_gene_names(gene_map, members))
        for name, members in gene_sets.items()
        if members
    }
    genes = _resolve_gene_names(gene_map, dict.fromkeys(n for names in gene_sets.values() for n in names))
    if gene_sets:
        _check_any_gene_mapped(gene_map, genes, "the pathways")
    if listed_genes is not None:
        genes = _resolve_gene_names(gene_map, listed_genes)
        _check_any_gene_mapped(gene_map, genes, "`genes`")
        pathways = {name: members for name, members in pathways.items() if len(genes.keys() & members) >= 2}
    elif not gene_sets:
        genes = dict(enumerate(gene_map.names))
    return CandidateGenes(gene_map, pathways, genes, bool(gene_sets))


def build_pathway_table(
    candidates: CandidateGenes, gene_variant_indices: Sequence[NDArray[np.int64]]
) -> pl.DataFrame:
    """Return each pathway's gene count, and how many of its genes are candidates with variants."""
    genotyped = {key for key in candidates.genes if isinstance(key, int) and len(gene_variant_indices[key])}
    rows = [(name, len(members), len(members & genotyped)) for name, members in candidates.pathways.items()]
    schema = {"PATHWAY": pl.String, "GENE_CT": pl.Int64, "GENES_WITH_SNPS": pl.Int64}
    return pl.DataFrame(rows, schema=schema, orient="row")


def select_genotyped_genes(
    candidates: CandidateGenes, variants: VariantTable, window_kb: float
) -> tuple[dict[str, NDArray[np.int64]], list[list[str]]]:
    """Assign variants to the candidates, and record the candidates that get none.

    Returns
    -------
    genes
        Variant indices by gene name, for the candidates with at least one variant.
    pathways
        The names of those genes in each distinct pathway.
    """
    gene_map, names = candidates.gene_map, candidates.gene_map.names
    gene_variant_indices = gene_map.assign_variants(variants, window_kb)
    mapped = [key for key in candidates.genes if isinstance(key, int)]
    genotyped = {index for index in mapped if len(gene_variant_indices[index])}
    off_chromosome = gene_map.find_off_chromosome_genes(variants)
    distinct_pathways = list(dict.fromkeys(candidates.pathways.values()))
    _record_pathways(candidates, len(distinct_pathways))

    name_counts = Counter(candidates.genes.values())
    if ambiguous_names := [name for name, count in name_counts.items() if count > 1]:
        record_warning(
            "ambiguous_gene_names",
            f"{len(ambiguous_names):,} candidate names ({format_example_names(ambiguous_names)}) match "
            "several genes of the map. Each of those genes is a candidate; use an ID or the exact spelling "
            "to select one.",
        )
    unmapped_names = [name for key, name in candidates.genes.items() if isinstance(key, str)]
    off_chromosome_names = [names[index] for index in mapped if index in off_chromosome]
    empty_names = [names[index] for index in mapped if index not in genotyped and index not in off_chromosome]
    message = (
        f"Genes: {len(genotyped):,} of {len(candidates.genes):,} candidates have SNPs "
        f"({len(genotyped) / len(candidates.genes):.0%})"
    )
    if off_chromosome_names:
        message += f"; {len(off_chromosome_names):,} lie on chromosomes that are not analyzed"
    record_info(message, gene_count=len(genotyped), candidate_gene_count=len(candidates.genes))
    for label, key, excluded_names in (
        ("not in the map", "unmapped_genes", unmapped_names),
        ("without SNPs", "genes_without_variants", empty_names),
        ("on chromosomes not analyzed", "off_chromosome_genes", off_chromosome_names),
    ):
        suffix = f" ({' '.join(excluded_names)})" if excluded_names else ""
        record_detail(f"Genes {label}: {len(excluded_names):,}{suffix}", **{key: excluded_names})

    warnings = {}
    if len(unmapped_names) > len(mapped):
        warnings["unmapped_genes"] = (
            "Most candidate genes are not in the gene map. Check that both use one kind of ID."
        )
    if len(empty_names) > len(genotyped):
        warnings["genes_without_variants"] = (
            "Fewer than half of the candidate genes on the analyzed chromosomes have SNPs. Check that the "
            "gene map and the SNPs are on one genome build, or raise `window`."
            if gene_map.intervals
            else "Fewer than half of the candidate genes have SNPs. Check the map's SNP IDs and the filters."
        )
    if len(genotyped) < 2:
        hint = " ".join(warnings.values()) or "Choose more genes, on the chromosomes that are analyzed."
        raise GxgError(f"A pair needs two genes with SNPs, and the candidates have {len(genotyped)}. {hint}")
    for code, warning in warnings.items():
        record_warning(code, warning)
    genes = {names[index]: gene_variant_indices[index] for index in sorted(genotyped)}
    return genes, [[names[index] for index in genotyped & members] for members in distinct_pathways]


def _record_pathways(candidates: CandidateGenes, distinct_count: int) -> None:
    record_values(pathway_count=distinct_count)
    if candidates.has_gmt:
        duplicate_count = len(candidates.pathways) - distinct_count
        suffix = f" (and {duplicate_count:,} identical to one)" if duplicate_count else ""
        record_info(f"Pathways: {distinct_count:,}{suffix}")
    if names := list(candidates.pathways):
        record_detail(f"Pathway names: {'; '.join(names)}", pathway_names=names)


def resolve_listed_pairs(gene_map: GeneMap, pair_list: GenePairList) -> tuple[list[str], NDArray[np.int32]]:
    """Map the genes of `pair_list`, and record the names that the map lacks.

    Returns
    -------
    requested_names
        For each gene of the list, the first of its spellings that the map knows, or else its first.
    pairs : (pair_count, 2)
        The distinct pairs of different genes, as indices in the map.
    """
    names = [next(filter(gene_map.find_genes, spellings), spellings[0]) for spellings in pair_list.spellings]
    matches = pl.Series([gene_map.find_genes(name) for name in names], dtype=pl.List(pl.Int32))
    unmapped_names = list(dict.fromkeys(name for name in names if not gene_map.find_genes(name)))
    if len(unmapped_names) == len(set(names)):
        raise GxgError(
            f"None of the genes of {pair_list.source} ({format_example_names(names)}) is in "
            f"{gene_map.source} ({format_example_names(gene_map.names)}). Use one kind of ID in both. For "
            "STRING's protein IDs, pass its protein.info file as a second `gene_pairs`."
        )
    listed = pl.DataFrame(np.sort(pair_list.pairs, axis=1), ["first", "second"], orient="row").unique()
    listed = listed.filter(pl.col("first") != pl.col("second"))
    first, second = (matches.gather(column) for column in listed)
    unmapped_count = int(((first.list.len() == 0) | (second.list.len() == 0)).sum())
    pairs = (
        pl.DataFrame({"first": first, "second": second})
        .explode("first", empty_as_null=False)
        .explode("second", empty_as_null=False)
    )
    pairs = pairs.select(first=pl.min_horizontal(pl.all()), second=pl.max_horizontal(pl.all()))
    pairs = pairs.filter(pl.col("first") != pl.col("second")).unique().sort(pl.all())
    record_info(
        f"Gene pairs listed: {len(listed):,} distinct in {len(pair_list.pairs):,} rows; "
        f"{unmapped_count:,} name one of {len(unmapped_names):,} genes that are not in the map",
        listed_pair_count=len(listed),
        unmapped_pair_count=unmapped_count,
        unmapped_pair_names=unmapped_names,
    )
    return names, pairs.to_numpy()


def select_genotyped_pairs(
    gene_map: GeneMap, pairs: NDArray[np.int32], genes: Mapping[str, NDArray[np.int64]]
) -> tuple[dict[str, NDArray[np.int64]], ListedPairs]:
    """Return the part of `genes` and of `pairs`, which are indices in the map, that the other contains."""
    is_genotyped = np.array([name in genes for name in gene_map.names])
    genotyped_pairs = pairs[is_genotyped[pairs].all(axis=1)]
    dropped_count = len(pairs) - len(genotyped_pairs)
    record_info(
        f"Listed pairs with a gene that is no candidate or has no SNPs: {dropped_count:,}",
        ungenotyped_pair_count=dropped_count,
    )
    if not len(genotyped_pairs):
        raise GxgError("No pair of `gene_pairs` has two candidate genes with SNPs.")
    gene_indices, inverse = np.unique(genotyped_pairs, return_inverse=True)
    names = [gene_map.names[index] for index in gene_indices]
    return {name: genes[name] for name in names}, ListedPairs(names, inverse)
