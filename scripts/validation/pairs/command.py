"""The `pairs` command."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click

from scripts.measurements import Measurement, data_option, report_and_exit, seed_option, threads_option
from scripts.validation.pairs.config import PairCheckConfig
from scripts.validation.pairs.effective_tests import measure_family_wise_error
from scripts.validation.pairs.known_results import compare_with_plink, measure_coat_color_pair
from scripts.validation.pairs.null_tail import measure_dosage_null_tails, measure_null_tails
from scripts.validation.pairs.rank import measure_rank_null_tails, measure_rank_power
from scripts.validation.pairs.score_bound import measure_score_bound
from scripts.validation.pairs.untyped_variant import measure_untyped_variant_calls

CHECKS: dict[str, Callable[[PairCheckConfig], Iterator[Measurement]]] = {
    "plink": compare_with_plink,
    "coat": measure_coat_color_pair,
    "null": measure_null_tails,
    "dosages": measure_dosage_null_tails,
    "rank-null": measure_rank_null_tails,
    "rank-power": measure_rank_power,
    "score-bound": measure_score_bound,
    "effective-mice": partial(measure_family_wise_error, fileset="mouse/clean"),
    "effective-humans": partial(measure_family_wise_error, fileset="human_1kg/EUR_subset"),
    "untyped-mice": partial(measure_untyped_variant_calls, fileset="mouse/clean"),
    # In the original map, a sixth of the variants have a chromosome but no position.
    "untyped-unplaced": partial(measure_untyped_variant_calls, fileset="mouse/original"),
    "untyped-humans": partial(measure_untyped_variant_calls, fileset="human_1kg/EUR_subset"),
}


@click.command()
@click.argument("checks", nargs=-1, type=click.Choice(list(CHECKS)))
@data_option
@click.option("--replicates", "replicate_count", default=40, help="Traits with an untyped variant.")
@click.option("--permutations", "permutation_count", default=400, help="For --correction effective.")
@seed_option
@threads_option
def pairs(checks: tuple[str, ...], **options: Any) -> None:
    """Validate `limepi pairs` against PLINK, a known interaction, null traits and untyped variants."""
    config = PairCheckConfig(**options)
    report_and_exit((name, CHECKS[name](config)) for name in checks or CHECKS)
