"""Replications of the simulation studies of the LIMEpi and PathGxG papers."""

import gxg_cli.cli.main  # noqa: F401  Limits BLAS to one thread, as the command line does.
