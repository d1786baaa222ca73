"""The files of the genotype inputs that a configuration names."""

from pathlib import Path

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.io.fileset import find_fileset_paths


def find_fileset_files(config: CohortConfig) -> tuple[list[Path], list[Path]]:
    """Return all files of the genotype inputs in `config`, and those among them that hold genotypes."""
    filesets = [
        find_fileset_paths(parameter, prefix)
        for parameter, prefixes in (("`bfile`", config.bfile), ("`pfile`", config.pfile))
        for prefix in prefixes
    ]
    # The variant file and the sample file are second and third, and are read at once.
    return (
        [*(path for paths in filesets for path in paths), *config.vcf, *config.bgen, *config.sample],
        [*(path for paths in filesets for path in (paths[0], *paths[3:])), *config.vcf, *config.bgen],
    )
