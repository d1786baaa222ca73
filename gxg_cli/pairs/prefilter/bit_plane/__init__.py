"""The prefilter that bounds the statistic of every pair from its 3×3 table of counts and residual sums.

`profiles` summarizes each variant; `panels` and `chunks` encode partners and anchors; `tables` computes the
tables; `bound` classifies them; `kernel` combines the last two; and `prefilter` runs it on a tile.
`covariate_products` finds the pairs to which the bound does not apply.
"""
