"""The parameters of a search for SNP pairs."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.base import (
    declare_boolean,
    declare_choice,
    declare_file,
    declare_files,
    declare_integer,
    declare_number,
)
from gxg_cli.config.gene_map import GeneMapConfig
from gxg_cli.errors import ConfigurationError

DEFAULT_MAX_P = 1e-5
MIN_CONFIRMED_NEG_LOG10_P = 4.0  # What a repeated test of a significant pair must reach.
ANCHOR_RULE_FIELDS = ("anchor_p", "top", "max_anchors")
# Each field that selects the pairs, with the fields that have no effect with it.
UNUSED_FIELDS_BY_SEARCH = {
    "all_pairs": (*ANCHOR_RULE_FIELDS, "partners"),
    "screen": (),
    "anchors": ANCHOR_RULE_FIELDS,
    "cis_window": ANCHOR_RULE_FIELDS,
    "pair_list": (*ANCHOR_RULE_FIELDS, "partners", "max_p", "correction"),
}


class PairTestName(StrEnum):
    """The test of a pair."""

    CONDITIONAL = "conditional"
    GENOTYPIC = "genotypic"
    RANK = "rank"
    PLINK = "plink"
    PAPER = "paper"


class Correction(StrEnum):
    """The number of tests that P_ADJ corrects for."""

    BONFERRONI = "bonferroni"
    EFFECTIVE = "effective"


@dataclass(frozen=True, kw_only=True)
class PairScanConfig(AnalysisConfig, GeneMapConfig):
    """The parameters of `gxg_cli.scan_pairs`, which documents them."""

    all_pairs: bool = declare_boolean()
    screen: Path | None = declare_file(allow_stdin=True)
    anchors: tuple[Path, ...] = declare_files()
    cis_window: float | None = declare_number(None, 0, 1e8)
    partners: tuple[Path, ...] = declare_files()
    pair_list: tuple[Path, ...] = declare_files()
    anchor_p: float = declare_number(1e-4, 0, 1, exclude=(0,))
    top: int = declare_integer(50, 0)
    max_anchors: int = declare_integer(10_000, 1)
    test: PairTestName = declare_choice(PairTestName.CONDITIONAL, PairTestName)
    max_p: float | None = declare_number(None, 0, 1, exclude=(0,))
    correction: Correction = declare_choice(Correction.BONFERRONI, Correction)
    gap: float = declare_number(1000.0, 0, 1e8)
    min_joint: int = declare_integer(10, 0, 1 << 30)
    a1_allele: tuple[Path, ...] = declare_files()

    @property
    def runs_screen(self) -> bool:
        """Whether the anchors come from a screen in this run."""
        return not any(map(self.is_set, UNUSED_FIELDS_BY_SEARCH))

    def validate_fields(self) -> None:
        """Reject more than one kind of search, and fields that the search would ignore."""
        super().validate_fields()
        searches = list(filter(self.is_set, UNUSED_FIELDS_BY_SEARCH))
        if len(searches) > 1:
            names = " and ".join(f"`{name}`" for name in searches)
            raise ConfigurationError(f"{names} are different ways to choose the pairs. Give one.")
        for search in searches:
            for name in filter(self.is_set, UNUSED_FIELDS_BY_SEARCH[search]):
                raise ConfigurationError(f"`{name}` has no meaning with `{search}`. Drop one.")
        if self.a1_allele and self.test == PairTestName.PAPER:
            raise ConfigurationError(
                "`test=paper` is defined on minor alleles, so it cannot take `a1_allele`."
            )

    def compute_bonferroni_threshold(self, test_count: int) -> float:
        """Return the Bonferroni threshold, `alpha / test_count`."""
        return self.alpha / max(test_count, 1)

    def compute_max_reported_p(self, test_count: int) -> float:
        """Return `max_p`, or else the larger of `DEFAULT_MAX_P` and the Bonferroni threshold."""
        return (
            max(DEFAULT_MAX_P, self.compute_bonferroni_threshold(test_count))
            if self.max_p is None
            else self.max_p
        )
