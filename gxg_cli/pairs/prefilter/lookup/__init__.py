"""A first tier for hard calls that rejects most pairs by one sum, computed by table look-up.

`layout` arranges the samples; `scores` computes each pair's score and applies `matrix.margin`, whose inputs
come from `moments`; and `prefilter` passes the remaining pairs to the bound of `bit_plane`.
"""
