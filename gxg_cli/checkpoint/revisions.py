"""Which stored results of an earlier release differ from those that this release computes."""

import numpy as np

from gxg_cli.checkpoint.file import CheckpointFile, StoredTrait
from gxg_cli.checkpoint.format_v1 import (
    BACKGROUND_VALUE_NAME,
    PAIR_ANALYSIS_NAME,
    InputDigestKey,
    RecordKey,
    is_polygenic_tree,
)
from gxg_cli.runtime.digests import compute_digest

# Increment when a release changes a stored statistic, and extend `has_outdated_results`.
# Revision 2 (0.2.0) changed the mixed model, its automatic choice, and pair scans with covariates.
STATISTICS_REVISION = 2


def has_outdated_results(file: CheckpointFile) -> bool:
    """Return True if this release may compute other results than `file` holds, from the same inputs."""
    manifest = file.manifest
    if manifest.statistics_revision != 1:
        return manifest.statistics_revision != STATISTICS_REVISION
    if manifest.options.get("background") != "none" and any(map(_may_change_model, file.traits.values())):
        return True
    empty_digest = compute_digest(np.empty(0))
    return manifest.analysis == PAIR_ANALYSIS_NAME and any(
        trait.digests.get(InputDigestKey.COVARIATES) != empty_digest for trait in file.traits.values()
    )


def _may_change_model(trait: StoredTrait) -> bool:
    background = trait.values.get(BACKGROUND_VALUE_NAME)
    return background is None or is_polygenic_tree(background.metadata[RecordKey.VALUE])
