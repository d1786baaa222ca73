"""The digests of one trait's inputs, which a resumed run, a shard and a merge must all reproduce."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gxg_cli.checkpoint.format_v1 import InputDigestKey
from gxg_cli.data.cohort import TraitCohort, VariantTable
from gxg_cli.runtime.digests import compute_digest, compute_file_digest


class InputHasher:
    """Hashes the data as analyzed. Consecutive traits with the same variants share their digests."""

    def __init__(self, grm_paths: Sequence[Path]) -> None:
        self._grm_paths = grm_paths
        self._variants: VariantTable | None = None
        self._variant_digests: dict[str, str] = {}

    def hash_inputs(self, cohort: TraitCohort) -> dict[str, str]:
        """Return the digest of each input. The genotype counts cover the bytes that a file's digest skips."""
        variants = cohort.variants
        if variants is not self._variants:
            labels = (variants.labels[name].str.join("\n").item() for name in ("CHROM", "ID", "A1", "A2"))
            self._variants = variants
            self._variant_digests = {
                InputDigestKey.VARIANTS: compute_digest(*labels, variants.positions),
                InputDigestKey.GENOTYPES: compute_digest(
                    variants.genotype_counts, cohort.genotypes.compute_digest()
                ),
                InputDigestKey.RELATIONSHIPS: compute_file_digest(self._grm_paths),
            }
        return {
            InputDigestKey.SAMPLES: compute_digest("\n".join(map("\t".join, cohort.sample_ids))),
            InputDigestKey.TRAIT: compute_digest(cohort.trait, np.array([cohort.is_binary])),
            InputDigestKey.COVARIATES: compute_digest(cohort.covariates),
            **self._variant_digests,
        }
