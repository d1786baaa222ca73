"""Plots and the HTML report of an analysis."""
