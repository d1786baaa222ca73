"""Checks with acceptance thresholds that are too slow for the tests, or need public data or other tools."""

import gxg_cli.cli.main  # noqa: F401  Limits BLAS to one thread, as the command line does.
