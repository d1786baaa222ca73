"""The summaries of a gene-pair fit and of a scan."""

import polars as pl

from gxg_cli.gene_pairs.fit import GenePairFit
from gxg_cli.runtime.summary import record_detail, record_info
from gxg_cli.stats.inflation import compute_inflation_factor

MAX_LOGGED_PAIR_COUNT = 5
MIN_INFLATION_PAIR_COUNT = 100


def record_fit_summary(fit: GenePairFit, is_binary: bool) -> None:
    """Record the test counts, inflation factor, selected model and calls of `fit`."""
    pairs = fit.table.filter(TERM="pair")
    tested_pairs = pairs.filter(pl.col("P").is_not_nan())
    untestable_count = len(pairs) - len(tested_pairs)
    record_detail(f"Gene pairs tested: {len(tested_pairs):,}", untestable_pair_count=untestable_count)
    if untestable_count:
        record_info(
            f"Gene pairs without a P value: {untestable_count:,} (main effects explain every product, or "
            "each rests on fewer than five samples, as it can with a low `maf`)"
        )
    if len(tested_pairs) >= MIN_INFLATION_PAIR_COUNT:
        # The other components are conservative near the median.
        inflation = compute_inflation_factor(tested_pairs["P_VARCOMP"].drop_nans().to_numpy())
        record_info(f"Gene pair inflation: {inflation:.3f}", gene_pair_inflation=inflation)
    best = fit.tuning.filter(CHOSEN=1).row(0, named=True)
    record_detail(
        f"Penalties: λ1 {best['LAMBDA1']:.4g}, λ2 {best['LAMBDA2']:.4g}, BIC {best['BIC']:.1f}",
        gene_penalty=best["LAMBDA1"],
        pair_penalty=best["LAMBDA2"],
        bic=best["BIC"],
    )
    record_info(
        f"Selected terms: {best['GENE_CT']} of the genes, {best['PAIR_CT']} of the pairs",
        selected_gene_count=best["GENE_CT"],
        selected_pair_count=best["PAIR_CT"],
    )
    record_calls(pairs, is_binary)


def record_calls(pairs: pl.DataFrame, is_binary: bool) -> None:
    """Record the calls of the sorted table `pairs`, counting each clump once."""
    if is_binary:
        record_info("Scale: log odds; `trait=quantitative` tests interaction on the scale of risk")
    findings = pairs.filter(pl.col("CLUMP").is_null() | pl.col("CLUMP").is_first_distinct())
    counts = {call: len(findings.filter(CALL=call)) for call in ("interaction", "linked", "unconfirmed")}
    interactions = findings.filter(CALL="interaction").select("GENE1", "GENE2").rows()
    record_info(
        "Calls: " + ", ".join(f"{count:,} {call}" for call, count in counts.items()),
        interacting_genes=interactions,
        **{f"{call}_count": count for call, count in counts.items()},
    )
    if interactions:
        names = ", ".join(f"{first} × {second}" for first, second in interactions[:MAX_LOGGED_PAIR_COUNT])
        suffix = ", ..." if len(interactions) > MAX_LOGGED_PAIR_COUNT else ""
        record_info(f"Interacting genes: {names}{suffix}")
