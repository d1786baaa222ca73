"""Related samples and polygenic traits for tests."""

import numpy as np


def draw_sibships(variant_count, family_count, family_size, seed=0):
    """Return genotypes (variant_count, sample_count) of full siblings, and each sample's family index."""
    rng = np.random.default_rng(seed)
    shape = variant_count, family_count, 2
    parents = rng.random((*shape, 2)) < rng.uniform(0.15, 0.5, (variant_count, 1, 1, 1))
    transmitted = rng.integers(2, size=(*shape, family_size))
    calls = np.take_along_axis(parents, transmitted, axis=3).sum(axis=2).reshape(variant_count, -1)
    return calls.astype(np.int8), np.repeat(np.arange(family_count), family_size)


def draw_polygenic_trait(calls, heritability, rng):
    """Return a trait of variance 1 on which every variant has an additive effect."""
    genetic = rng.normal(size=len(calls)) @ calls
    genetic = (genetic - genetic.mean()) / genetic.std()
    return heritability**0.5 * genetic + (1 - heritability) ** 0.5 * rng.normal(size=len(genetic))
