"""The paper's simulated data: one chromosome, and four traits with the same β and mostly the same noise."""

from dataclasses import replace

from gxg_cli.config.simulation import GenotypeSimulationConfig, TraitSimulationConfig
from gxg_cli.power.scenario import compute_product_variance

ALPHA = 0.05
CHROMOSOME_22 = GenotypeSimulationConfig(samples=2000, snps=3395, chromosome_lengths=(35_000_000,))
WHOLE_GENOME = GenotypeSimulationConfig(samples=2000, snps=261_858)
WORKING_MEMORY_STUDY = GenotypeSimulationConfig(samples=1947, snps=541_802, maf_range=(0.1, 0.5))
BASE_TRAIT = TraitSimulationConfig(model="product", h2=0.02, causal_maf=0.2)
COMMON_MAF = 0.47  # The paper has 0.5, where the causal allele is a sample's major one half of the time.


def _make_trait_with_base_noise(maf: float, ld: float) -> TraitSimulationConfig:
    noise_variance = (
        compute_product_variance(BASE_TRAIT.causal_maf, 0)
        * (1 - BASE_TRAIT.heritability)
        / BASE_TRAIT.heritability
    )
    return TraitSimulationConfig(
        model="product",
        h2=1 / (1 + noise_variance / compute_product_variance(maf, ld)),
        causal_maf=maf,
        causal_ld=ld,
    )


def _format_label(trait: TraitSimulationConfig) -> str:
    return f"H² {trait.heritability:.2f}, MAF {trait.causal_maf:g}, D {trait.causal_ld:g}"


SCENARIOS = {
    _format_label(trait): trait
    for trait in (
        BASE_TRAIT,
        replace(BASE_TRAIT, h2=0.04),
        _make_trait_with_base_noise(COMMON_MAF, 0),
        _make_trait_with_base_noise(COMMON_MAF, -0.19),
    )
}
