"""The input files and filters of a cohort."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from gxg_cli.config.base import (
    Config,
    PathArgument,
    declare_boolean,
    declare_choice,
    declare_file,
    declare_files,
    declare_integer,
    declare_names,
    declare_number,
    declare_option,
    declare_prefixes,
    declare_text,
    declare_texts,
)
from gxg_cli.errors import ConfigurationError


class TraitType(StrEnum):
    """How a trait's values are interpreted."""

    AUTO = "auto"
    QUANTITATIVE = "quantitative"
    BINARY = "binary"


class TraitTransform(StrEnum):
    """The transform applied to a quantitative trait."""

    NONE = "none"
    LOG = "log"
    RANK_NORMAL = "rank-normal"


def _convert_directory(value: PathArgument) -> Path:
    if not Path(value).is_dir():
        raise ValueError(f"the directory '{value}' does not exist")
    return Path(value)


@dataclass(frozen=True, kw_only=True)
class CohortConfig(Config):
    """The parameters of `gxg_cli.load_cohort`, which documents them."""

    bfile: tuple[str, ...] = declare_prefixes()
    pfile: tuple[str, ...] = declare_prefixes()
    vcf: tuple[Path, ...] = declare_files()
    bgen: tuple[Path, ...] = declare_files()
    sample: tuple[Path, ...] = declare_files()
    hard_calls: bool = declare_boolean()
    temp_dir: Path | None = declare_option(None, _convert_directory)
    pheno: Path | None = declare_file()
    pheno_name: tuple[str, ...] = declare_names()
    trait: TraitType = declare_choice(TraitType.AUTO, TraitType)
    case_value: tuple[str, ...] = declare_texts()
    # Unlike NONE, None makes an outlying trait value an error.
    transform: TraitTransform | None = declare_choice(None, TraitTransform)
    covar: Path | None = declare_file()
    covar_name: tuple[str, ...] = declare_names()
    covar_categorical: tuple[str, ...] = declare_names()
    condition: tuple[str, ...] = declare_names()
    condition_list: tuple[Path, ...] = declare_files()
    missing_value: str | None = declare_text()
    keep: tuple[Path, ...] = declare_files()
    remove: tuple[Path, ...] = declare_files()
    extract: tuple[Path, ...] = declare_files()
    exclude: tuple[Path, ...] = declare_files()
    chr: tuple[str, ...] = declare_names()
    autosome_num: int | None = declare_integer(None, 1)
    maf: float = declare_number(0.01, 0, 0.5)
    geno: float | None = declare_number(None, 0, 1)
    hwe: float | None = declare_number(None, 0, 1)
    mind: float | None = declare_number(None, 0, 1)
    min_info: float | None = declare_number(None, 0, 1)
    # Set by `gxg merge` for shards of release 0.1.0, which read only the stored hard calls.
    legacy_genotypes: bool = declare_boolean()

    def validate_fields(self) -> None:
        """Raise `ConfigurationError` if `sample` is set without `bgen`."""
        if self.sample and not self.bgen:
            raise ConfigurationError("`sample` lists the samples of a BGEN file. Pass `bgen` too.")
