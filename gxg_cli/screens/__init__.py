"""Tests of single SNPs."""
