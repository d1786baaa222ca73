"""Prefilters, which select the few pairs that need an exact test."""
