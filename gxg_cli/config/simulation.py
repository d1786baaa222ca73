"""Simulation parameters. Imports no numerical library, because the CLI loads this module at start-up."""

from dataclasses import dataclass, fields
from typing import Any

from gxg_cli.config.base import (
    Config,
    declare_choice,
    declare_integer,
    declare_number,
    declare_option,
    declare_prefixes,
    make_number_converter,
)
from gxg_cli.config.gene_map import GeneMapConfig
from gxg_cli.config.limits import MAX_SAMPLES, MAX_TRAITS, MAX_VARIANTS
from gxg_cli.errors import ConfigurationError

# Default heritability of each trait model; 0 for models without a genetic effect.
DEFAULT_H2 = {
    "product": 0.1,
    "pure": 0.05,
    "gene-pairs": 0.5,
    "noise": 0.0,
    "additive": 0.3,
    "additive-genes": 0.5,
    "dominance": 0.3,
    "hidden-variant": 0.3,
    "variance": 0.2,
    "stratified": 0.3,
    "skewed": 0.0,
}
PAIR_MODELS = ("product", "pure")
GENE_MODELS = ("gene-pairs", "additive-genes")
MIN_MAF = 0.001


def _convert_maf_range(value: Any) -> tuple[float, float]:
    lower, upper = map(make_number_converter(MIN_MAF, 0.5), value)
    if lower > upper:
        raise ValueError("it takes the lower frequency first")
    return lower, upper


@dataclass(frozen=True, kw_only=True)
class GenotypeSimulationConfig(Config):
    """Parameters of the genotype simulation. Field names match the options of `gxg simulate`.

    Attributes
    ----------
    samples, snps
        Number of samples and of genotyped variants.
    generations
        Number of generations of drift and recombination; 0 gives independent variants.
    founders
        Initial population size.
    maf_range
        Lower and upper bound of the minor allele frequencies.
    missing_rate
        Probability that a genotype is missing.
    imputation_r2
        Squared correlation of imputed dosages with the true genotypes; None gives hard calls.
    chromosome_lengths
        Lengths in base pairs. The default approximates the human autosomes.
    """

    samples: int = declare_integer(2000, 10, MAX_SAMPLES)
    snps: int = declare_integer(20_000, 2, MAX_VARIANTS)
    generations: int = declare_integer(750, 0, 10_000)
    founders: int = declare_integer(150, 2, 5000)
    maf_range: tuple[float, float] = declare_option((0.05, 0.5), _convert_maf_range)
    missing_rate: float = declare_number(0.0, 0, 1, exclude=(1,))
    imputation_r2: float | None = declare_number(None, 0.01, 1)
    chromosome_lengths: tuple[int, ...] = declare_option(
        tuple(range(225_000_000, 30_000_000, -9_000_000)), tuple
    )


@dataclass(frozen=True, kw_only=True)
class TraitSimulationConfig(Config):
    """Parameters of the trait simulation. Field names match the options of `gxg simulate`.

    Attributes
    ----------
    model
        A key of `DEFAULT_H2`.
    h2
        Heritability; None selects `DEFAULT_H2[model]`.
    causal_maf
        Target minor allele frequency of the causal variants.
    causal_ld
        Linkage disequilibrium coefficient D between the variants of a causal pair.
    prevalence
        Fraction of cases in the population; None gives a quantitative trait.
    case_fraction
        Fraction of cases among the samples.
    replicates
        Number of traits with the same effects and independent noise.
    """

    model: str = declare_choice("product", DEFAULT_H2)
    h2: float | None = declare_number(None, 0, 1, exclude=(1,))
    causal_maf: float = declare_number(0.3, MIN_MAF, 0.5)
    causal_ld: float = declare_number(0.0, -0.25, 0.25)
    prevalence: float | None = declare_number(None, 0, 1, exclude=(0, 1))
    case_fraction: float = declare_number(0.5, 0, 1, exclude=(0, 1))
    replicates: int = declare_integer(1, 1, MAX_TRAITS)

    def validate_fields(self) -> None:
        """Raise `ConfigurationError` if `causal_ld` is incompatible with `model` or `causal_maf`."""
        if self.causal_ld and self.model not in PAIR_MODELS:
            raise ConfigurationError(
                "`causal_ld` needs a planted SNP pair: use `model=product` or `model=pure`."
            )
        min_ld, max_ld = -(self.causal_maf**2), self.causal_maf * (1 - self.causal_maf)
        if not min_ld - 1e-12 <= self.causal_ld <= max_ld + 1e-12:
            raise ConfigurationError(
                f"`causal_ld` {self.causal_ld:g} is impossible: between two SNPs with `causal_maf` "
                f"{self.causal_maf:g}, D lies between {min_ld:g} and {max_ld:g}."
            )

    @property
    def heritability(self) -> float:
        """Fraction of the trait variance that the causal effects explain."""
        return DEFAULT_H2[self.model] if self.h2 is None else self.h2

    def compute_case_count(self, sample_count: int) -> int:
        """Return the number of cases; raise `ConfigurationError` if there are no cases or no controls."""
        case_count = round(self.case_fraction * sample_count)
        if not 0 < case_count < sample_count:
            raise ConfigurationError(
                f"`case_fraction` {self.case_fraction:g} of {sample_count:,} samples leaves no "
                f"{'controls' if case_count else 'cases'}. Choose a fraction nearer 0.5."
            )
        return case_count


@dataclass(frozen=True, kw_only=True)
class SimulationConfig(TraitSimulationConfig, GenotypeSimulationConfig, GeneMapConfig):
    """The parameters of `gxg_cli.simulate_cohort`, which documents them."""

    seed: int = declare_integer(1, 0)
    bfile: tuple[str, ...] = declare_prefixes()
    pfile: tuple[str, ...] = declare_prefixes()

    @property
    def has_fileset(self) -> bool:
        """Whether only traits are simulated, on given genotypes."""
        return bool(self.bfile or self.pfile)

    def validate_fields(self) -> None:
        """Reject fields that the simulation would ignore."""
        super().validate_fields()
        for field in fields(GenotypeSimulationConfig):
            if self.has_fileset and self.is_set(field.name):
                raise ConfigurationError(
                    f"`{field.name}` shapes simulated genotypes, and a fileset was given. Leave out one."
                )
        if self.gene_map and not (self.has_fileset and self.model in GENE_MODELS):
            raise ConfigurationError(
                f"`gene_map` needs `bfile` or `pfile`, and `model` {' or '.join(GENE_MODELS)}."
            )
        if self.is_set("case_fraction") and self.prevalence is None:
            raise ConfigurationError("`case_fraction` needs `prevalence`, which makes the trait binary.")
