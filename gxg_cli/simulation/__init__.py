"""Simulation of genotypes and of traits with known causal effects."""
