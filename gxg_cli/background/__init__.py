"""Relatedness and ancestry: measuring inflation, and the polygenic model that removes it."""
