"""Whole-process benchmarks. Imports stay light, since a child's peak memory starts from its parent's."""
