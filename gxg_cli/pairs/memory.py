"""The memory of a pair scan, estimated before its anchors are known."""

from gxg_cli.pairs.exact_test import BATCH_BYTES
from gxg_cli.pairs.pair_set import TILE_UNIT, compute_max_tile_width
from gxg_cli.pairs.prefilter.lookup.prefilter import LookupPrefilter
from gxg_cli.pairs.prefilter.matrix.prefilter import MatrixPrefilter

BASE_PROCESS_BYTES = 300 << 20  # Python and the libraries, while kernels compile.
BYTES_PER_VARIANT = 270
BASIS_COPY_COUNT = 8
ROW_BATCH_BYTES = 64 << 20


def estimate_scan_memory(
    sample_count: int, covariate_count: int, variant_count: int, has_dosages: bool = False
) -> tuple[int, int]:
    """Return the peak bytes of the process, and those of each thread."""
    basis_bytes = BASIS_COPY_COUNT * 8 * (covariate_count + 4) * sample_count
    max_width = int(compute_max_tile_width(sample_count)) + TILE_UNIT // 2
    partner_count = max(TILE_UNIT, min(variant_count, max_width))
    prefilter_type = MatrixPrefilter if has_dosages else LookupPrefilter
    prefilter_bytes = prefilter_type.estimate_memory(sample_count, covariate_count, partner_count)
    exact_test_bytes = 2 * min(variant_count * sample_count, BATCH_BYTES) + ROW_BATCH_BYTES
    return (
        BASE_PROCESS_BYTES + BYTES_PER_VARIANT * variant_count + basis_bytes,
        prefilter_bytes + exact_test_bytes,
    )
