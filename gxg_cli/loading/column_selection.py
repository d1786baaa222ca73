"""Selection of the trait and covariate columns of the input tables."""

from gxg_cli.config import limits
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.errors import ConfigurationError
from gxg_cli.io.sample_table import SampleTable
from gxg_cli.runtime.summary import record_info

# Type codes of an Oxford .sample file.
OXFORD_TRAIT_TYPES, OXFORD_COVARIATE_TYPES, OXFORD_CATEGORICAL_TYPE = ("P", "B"), ("C", "D"), "D"


def select_traits(table: SampleTable, config: CohortConfig, is_fileset: bool, is_shared: bool) -> list[str]:
    """Return the names of the traits to analyze.

    `is_fileset` means that `table` is the fileset's sample file, and `is_shared` that it is also `covar`.
    """
    names = table.find_columns(config.pheno_name, "`pheno_name`") or _get_typed_columns(
        table, OXFORD_TRAIT_TYPES
    )
    if not names and is_fileset and not table.has_header and len(table.columns) > 1:
        first, *others = table.columns
        names = [first]
        record_info(
            f"Traits not analysed: {others[0]}{f' to {others[-1]}' * (len(others) > 1)}, after column 6 "
            f"of {table.path}; `pheno_name` selects them"
        )
    elif not names and is_shared and not is_fileset:
        if not config.covar_name:
            raise ConfigurationError("`pheno` and `covar` are one file. Name the trait with `pheno_name`.")
        covariate_names = table.find_columns(config.covar_name + config.covar_categorical, "`covar_name`")
        names = [name for name in table.columns if name not in covariate_names]
    else:
        names = names or list(table.columns)
    if not names:
        raise table.make_error("it contains no trait. Pass a table of FID, IID and a trait as `pheno`.")
    limits.check_limit(limits.MAX_TRAITS, len(names), "traits", table.path, "Choose with `pheno_name`.")
    return names


def select_covariates(table: SampleTable, config: CohortConfig, trait_indices: set[int]) -> dict[str, bool]:
    """Return whether each covariate is declared categorical, by name.

    `trait_indices` are the columns of `table` that are traits, which are no covariates by default.
    """
    if not table.columns:
        raise table.make_error("it has sample IDs but no covariates. Check its header line.")
    default_names = _get_typed_columns(table, OXFORD_COVARIATE_TYPES) or table.columns
    names = table.find_columns(config.covar_name, "`covar_name`") or [
        name for name in default_names if table.columns[name] not in trait_indices
    ]
    is_categorical = {name: table.column_types.get(name) == OXFORD_CATEGORICAL_TYPE for name in names}
    is_categorical |= dict.fromkeys(table.find_columns(config.covar_categorical, "`covar_categorical`"), True)
    hint = "Choose with `covar_name`."
    limits.check_limit(limits.MAX_COVARIATE_COLUMNS, len(is_categorical), "covariates", table.path, hint)
    return is_categorical


def _get_typed_columns(table: SampleTable, type_codes: tuple[str, ...]) -> list[str]:
    return [name for name, code in table.column_types.items() if code in type_codes and name in table.columns]
