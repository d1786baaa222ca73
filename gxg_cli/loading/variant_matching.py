"""Matching of the entries of a variant list to the variants of a fileset."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.chromosomes import normalize_chromosome_name
from gxg_cli.io.variant_lists import VariantList

MISSING_ID = "."
# An entry is matched by the first of these keys that finds any variant.
MATCH_KEYS = (["ID", "CHROM", "POS", "ALLELES"], ["ID", "CHROM", "POS"], ["ID"], ["CHROM", "POS", "ALLELES"])


def find_variant_matches(
    labels: pl.DataFrame, variant_list: VariantList, chromosome_aliases: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """Return the rows of `labels` (CHROM POS ID A1 A2) that match each entry of `variant_list`.

    Position and alleles distinguish duplicate IDs. They replace the ID where one side has none, and in
    summary statistics, which often follow another naming scheme.

    Returns
    -------
    polars.DataFrame
        `entry`, the increasing row index in the list, and `variants`, a list of row indices in `labels`.
        Entries without a match have no row.
    """
    names = {
        name: normalize_chromosome_name(name) for name in variant_list.variants["CHROM"].unique() if name
    }
    chromosome = pl.col("CHROM").replace(names).replace(dict(chromosome_aliases or {}))
    entries = variant_list.variants.select(chromosome, "POS", "ID", "A1", "A2").with_row_index("entry")
    labels = labels.with_row_index("variants")
    index_type, lacks_id = pl.get_index_type(), pl.col("ID") == MISSING_ID
    parts = [pl.DataFrame(schema={"entry": index_type, "variants": pl.List(index_type)})]
    for keys in MATCH_KEYS:
        eligible = entries.drop_nulls(["A1", "A2"]) if "ALLELES" in keys else entries.filter(~lacks_id)
        if "POS" in keys:
            eligible = eligible.drop_nulls(["CHROM", "POS"])
        if eligible.is_empty():
            continue
        coarse_key = "POS" if "POS" in keys else "ID"
        candidates = labels.filter(pl.col(coarse_key).is_in(eligible[coarse_key].implode()))
        if "ALLELES" in keys:
            eligible, candidates = _add_allele_key(eligible), _add_allele_key(candidates)
        matches = eligible.join(
            candidates.group_by(keys).agg("variants", all_lack_id=lacks_id.all()), on=keys
        )
        if "ID" not in keys:
            may_ignore_id = pl.col("all_lack_id") | lacks_id | bool(variant_list.summary_statistics_path)
            matches = matches.filter(may_ignore_id, pl.col("POS") > 0)
        parts.append(matches.select("entry", "variants"))
        entries = entries.join(matches, on="entry", how="anti")
    return pl.concat(parts).sort("entry")


def _add_allele_key(variants: pl.DataFrame) -> pl.DataFrame:
    """Add the column ALLELES, which does not depend on which allele is A1."""
    first, second = pl.col("A1"), pl.col("A2")
    key = pl.when(first <= second).then(first + "," + second).otherwise(second + "," + first)
    alleles = variants.select(ALLELES=key).to_series()
    multiallelic_rows = alleles.str.contains(",.*,").arg_true()
    sorted_alleles = alleles.gather(multiallelic_rows).str.split(",").list.sort().list.join(",")
    return variants.with_columns(alleles.scatter(multiallelic_rows, sorted_alleles))


def find_fileset_matches(variants: pl.DataFrame, variant_list: VariantList) -> pl.DataFrame:
    """Return `find_variant_matches` for the `variants` of a fileset (CHROM POS ID ALT REF)."""
    return find_variant_matches(variants.rename({"ALT": "A1", "REF": "A2"}), variant_list)


def compute_list_mask(variants: pl.DataFrame, variant_list: VariantList) -> NDArray[np.bool_]:
    """Return whether any entry matches each of the `variants` of a fileset."""
    matches = find_fileset_matches(variants, variant_list)
    mask = np.zeros(len(variants), bool)
    mask[matches["variants"].unique().explode(empty_as_null=False).to_numpy()] = True
    return mask
