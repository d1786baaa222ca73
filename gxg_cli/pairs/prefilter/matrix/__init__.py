"""The matrix-product prefilter, for dosages.

`trait` and `blocks` standardize the null model and the variants. `search` rejects most pairs with one matrix
product and `margin`. `pair_sums` and `regression` bound the statistic of each remaining pair. These modules
use the Python array API, import only NumPy, and run on Python 3.12.
`prefilter` connects them to a pair scan.
"""
