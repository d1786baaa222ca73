"""The documented functions, which `gxg_cli` exports. They validate their arguments and call the pipeline."""
