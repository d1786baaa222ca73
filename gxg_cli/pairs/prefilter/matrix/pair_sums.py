"""The sums over samples that the regression of a pair needs, pair by pair or as matrix products."""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

from gxg_cli.pairs.prefilter.matrix.blocks import VariantBlock, iter_slices
from gxg_cli.pairs.prefilter.matrix.margin import Array
from gxg_cli.pairs.prefilter.matrix.trait import ScaledTrait

# Each column of the design is one of the anchor's terms (1, u, d) times one of the partner's.
COLUMN_TERMS = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
INTERCEPT, FIRST, SECOND, FIRST_QUADRATIC, SECOND_QUADRATIC, PRODUCT = range(len(COLUMN_TERMS))
COLUMN_PAIRS = list(combinations_with_replacement(range(len(COLUMN_TERMS)), 2))


class PairBatch(NamedTuple):
    """Pair i consists of row `rows[i]` of `anchors` and row `columns[i]` of `partners`."""

    anchors: VariantBlock
    partners: VariantBlock
    rows: Array
    columns: Array

    def select_pairs(self, selection: Any) -> "PairBatch":  # noqa: UP037  # Python 3.12 needs the quotes.
        """Return the pairs that a slice or a mask selects."""
        return self._replace(rows=self.rows[selection], columns=self.columns[selection])


class PairSums(NamedTuple):
    """float32 sums over each pair's called samples. The quadratic terms lack their `scale`."""

    products: Array  # (pairs, len(COLUMN_PAIRS)): the weighted sums of products of two columns.
    loadings: Array  # (pairs, columns, 1 + covariates): the columns times `ScaledTrait.projection`.
    residual_sums: Array  # (pairs, 1 + covariates): the intercept times `ScaledTrait.residual_products`.


def _has_missing(xp: Any, pairs: PairBatch) -> bool:
    return bool(xp.any(pairs.anchors.has_missing)) or bool(xp.any(pairs.partners.has_missing))


def _build_terms(xp: Any, values: Array, slope: Array, offset: Array, has_missing: bool) -> list[Array]:
    """Return the indicator of called samples, a single row if all are, then u and d / scale."""
    called = xp.astype(values != 0, xp.float32) if has_missing else xp.ones_like(values[:1, :])
    quadratic = values - slope[:, None]
    quadratic *= values
    quadratic -= offset[:, None] * called if has_missing else offset[:, None]
    return [called, values, quadratic]


def compute_product_variances(trait: ScaledTrait, pairs: PairBatch, chunk_size: int) -> Array:
    """Return mean(W·u²·v²) for each pair. Temporary arrays have about `chunk_size` elements."""
    xp = trait.xp
    variances = xp.empty(pairs.rows.shape, dtype=xp.float32)
    for chunk in iter_slices(pairs.rows.shape[0], chunk_size // trait.sample_count):
        products = xp.take(pairs.anchors.standardized, pairs.rows[chunk], axis=0)
        products *= xp.take(pairs.partners.standardized, pairs.columns[chunk], axis=0)
        variances[chunk] = xp.vecdot(products * trait.weights if trait.is_binary else products, products)
    return variances / trait.sample_count


def _allocate_sums(trait: ScaledTrait, pair_count: int) -> PairSums:
    xp, width = trait.xp, 1 + trait.covariate_count
    shapes = (len(COLUMN_PAIRS),), (len(COLUMN_TERMS), width), (width,)
    return PairSums(*(xp.zeros((pair_count, *shape), dtype=xp.float32) for shape in shapes))


def sum_by_pair(trait: ScaledTrait, pairs: PairBatch, chunk_size: int) -> PairSums:
    """Return the sums, at a cost proportional to the pair count."""
    xp, has_missing = trait.xp, _has_missing(trait.xp, pairs)
    sums = _allocate_sums(trait, pairs.rows.shape[0])

    def gather_terms(block: VariantBlock, rows: Array) -> list[Array]:
        fields = block.standardized, block.quadratic.slope, block.quadratic.offset
        values, slope, offset = (xp.take(field, rows, axis=0) for field in fields)
        return _build_terms(xp, values, slope, offset, has_missing)

    for chunk in iter_slices(pairs.rows.shape[0], chunk_size // trait.sample_count):
        first = gather_terms(pairs.anchors, pairs.rows[chunk])
        second = gather_terms(pairs.partners, pairs.columns[chunk])
        columns = [
            first[left] * second[right]
            if has_missing or left == right
            else first[left]
            if left
            else second[right]
            for left, right in COLUMN_TERMS
        ]
        weighted = [column * trait.weights for column in columns] if trait.is_binary else columns
        for index, (left, right) in enumerate(COLUMN_PAIRS):
            sums.products[chunk, index] = xp.vecdot(weighted[left], columns[right])
        for index, column in enumerate(columns):
            sums.loadings[chunk, index, :] = column @ trait.projection
        sums.residual_sums[chunk, :] = columns[INTERCEPT] @ trait.residual_products
    return sums


def count_matrix_products(trait: ScaledTrait, pairs: PairBatch) -> int:
    """Return the number of (anchors, partners) products that `sum_by_block` computes."""
    width = 1 + trait.covariate_count
    if _has_missing(trait.xp, pairs):
        return len(COLUMN_PAIRS) + (len(COLUMN_TERMS) + 1) * width
    return 10 + width  # The other sums involve a single variant.


def sum_by_block(trait: ScaledTrait, pairs: PairBatch, chunk_size: int) -> PairSums:
    """Return the sums, from matrix products of all anchors with all partners."""
    xp, has_missing = trait.xp, _has_missing(trait.xp, pairs)
    sums = _allocate_sums(trait, pairs.rows.shape[0])
    shape = pairs.anchors.standardized.shape[0], pairs.partners.standardized.shape[0]
    indices = pairs.rows * shape[1] + pairs.columns

    def multiply_terms(left: Array, right: Array) -> Array:
        return xp.take(xp.reshape(xp.broadcast_to(left @ right.T, shape), (-1,)), indices)

    for samples in iter_slices(trait.sample_count, chunk_size // max(shape)):
        first, second = (
            _build_terms(xp, block.standardized[:, samples], *block.quadratic[:2], has_missing)
            for block in (pairs.anchors, pairs.partners)
        )
        weighted = [term * trait.weights[samples] for term in first]
        for index, (left, right) in enumerate(COLUMN_PAIRS):
            (a, b), (c, d) = COLUMN_TERMS[left], COLUMN_TERMS[right]
            sums.products[:, index] += multiply_terms(weighted[a] * first[c], second[b] * second[d])
        for vector in range(1 + trait.covariate_count):
            for index, (a, b) in enumerate(COLUMN_TERMS):
                sums.loadings[:, index, vector] += multiply_terms(
                    first[a] * trait.projection[samples, vector], second[b]
                )
            sums.residual_sums[:, vector] += multiply_terms(
                first[0] * trait.residual_products[samples, vector], second[0]
            )
    return sums
