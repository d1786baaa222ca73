"""`python -m gxg_cli` is `gxg`."""

from gxg_cli.cli.main import gxg

gxg(prog_name="gxg")
