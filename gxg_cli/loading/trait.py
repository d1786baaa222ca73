"""Trait parsing: type inference, case coding and transforms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.errors import GxgError
from gxg_cli.loading.columns import Column, find_outlying_value
from gxg_cli.runtime.summary import record_detail, record_info, record_warning
from gxg_cli.stats.ranks import compute_rank_normal_scores

CASE_WORDS = {"case", "cases", "true", "yes", "affected", "positive", "present", "disease", "patient"}
CONTROL_WORDS = {
    "control", "controls", "ctrl", "false", "no", "unaffected", "negative", "absent", "healthy", "normal",
}  # fmt: skip
CONTROL_CASE_INITIALS = (["f", "t"], ["n", "y"])  # A single letter has a meaning only in these pairs.
MAX_REPORTED_SAMPLES = 5


@dataclass(frozen=True)
class Trait:
    """The parsed trait of the candidate samples."""

    column: Column
    values: NDArray[np.float64]  # NaN where missing; 0 and 1 if binary.
    is_binary: bool
    case_value: str | None = None  # The `case_value` that applies to this trait.


def parse_trait(
    column: Column, trait_type: str, is_from_fileset: bool, case_values: Sequence[str] = ()
) -> Trait:
    """Return `column` as a trait.

    Parameters
    ----------
    trait_type : {"auto", "quantitative", "binary"}
    is_from_fileset : bool
        Whether the column is in a .fam or .psam, where 0 beside 1 and 2 is PLINK's code for a missing value.
    case_values : sequence of str
        Values that denote cases. At most one may occur in a binary trait.
    """
    if column.is_numeric():
        values = column.parse_numbers()
        distinct = np.unique(values[~np.isnan(values)])[:4].tolist()  # Four suffice to infer the type.
        is_plink_coded = (
            is_from_fileset and column.missing_value is None and distinct in ([0, 1, 2], [0, 2], [0])
        )
        if is_plink_coded or (distinct == [0, 1, 2] and trait_type == "binary"):
            record_info(f"Trait coding: 0 is missing in {column.name}, as in PLINK")
            values[values == 0] = np.nan
            distinct = distinct[1:]
        elif distinct == [0, 1, 2] and trait_type == "auto":
            raise column.make_error(
                "has the values 0, 1 and 2. Pass `trait=binary` if 1 is a control, 2 a case and 0 missing, "
                "or `trait=quantitative` if they are numbers."
            )
        levels = [f"{value:g}" for value in distinct]
        keys = [pl.Series([value]).cast(pl.Float64, strict=False)[0] for value in case_values]
    else:
        values, levels = column.parse_categories(ignore_case=True)
        if len(levels) > 2:
            raise _make_text_trait_error(column, values, levels)
        distinct, keys = levels, [value.lower() for value in case_values]

    if len(levels) < 2:
        state = f"is {levels[0]} for every sample that has it" if levels else "is missing for every sample"
        raise column.make_error(f"{state}. Choose a trait that varies, with `pheno` and `pheno_name`.")
    if len(levels) > 2 and trait_type == "binary":
        raise column.make_error(f"has more than two values ({', '.join(levels)}). Omit `trait=binary`.")
    if len(levels) > 2 or (trait_type == "quantitative" and column.is_numeric()):
        return Trait(column, values, is_binary=False)

    matches = {
        distinct.index(key): value for key, value in zip(keys, case_values, strict=True) if key in distinct
    }
    if len(matches) > 1:
        raise column.make_error(
            f"has the values {levels[0]} and {levels[1]}, and `case_value` names both. Pass one."
        )
    case_index = next(iter(matches)) if matches else _infer_case_index(column, levels)
    case, control = levels[case_index], levels[1 - case_index]
    if trait_type == "quantitative":
        record_info(f"Trait coding: {control} is 0 and {case} is 1")
    else:
        record_info(f"Case value: {case} (controls are {control})", case_value=case)
    is_case = values == (np.nanmax(values) if case_index else np.nanmin(values))
    coded_values = np.where(np.isnan(values), np.nan, is_case)
    return Trait(column, coded_values, trait_type != "quantitative", matches.get(case_index))


def _infer_case_index(column: Column, levels: list[str]) -> int:
    """Return the index of the case among two sorted levels: the larger number, or a word of known meaning."""
    if column.is_numeric() or levels in CONTROL_CASE_INITIALS:
        return 1
    scores = [(level in CASE_WORDS) - (level in CONTROL_WORDS) for level in levels]
    if scores[0] == scores[1]:
        first, second = (column.text.filter(column.text.str.to_lowercase() == level)[0] for level in levels)
        raise column.make_error(
            f"has the values '{first}' and '{second}', and either could mark the cases. Name the one that "
            "does with `case_value`."
        )
    return int(scores[1] > scores[0])


def _make_text_trait_error(column: Column, codes: NDArray[np.float64], levels: list[str]) -> GxgError:
    rarest_code = int(np.bincount(codes[~np.isnan(codes)].astype(int)).argmin())
    sample_index = int((codes == rarest_code).argmax())
    return column.make_error(
        f"is text with {len(levels):,} different values, such as '{column.text[sample_index]}'. A trait is a "
        "number or one of two words. Recode it, or choose other columns with `pheno_name`.",
        sample_index,
    )


def _check_outlying_value(trait: Trait, sample_indices: NDArray[np.intp]) -> None:
    """Raise an error if one value is so far from the others that it would dominate every test."""
    values, column = trait.values[sample_indices], trait.column
    if (outlier := find_outlying_value(values)) is None:
        return
    outlying_samples, others = sample_indices[values == outlier], values[values != outlier]
    ids = [column.table.iids[row] for row in column.row_indices[outlying_samples[:MAX_REPORTED_SAMPLES]]]
    count, text = len(outlying_samples), column.text[int(outlying_samples[0])]
    raise column.make_error(
        f"is {text} in {count:,} sample{'s' * (count > 1)} ({', '.join(ids)}{', ...' * (count > len(ids))}), "
        f"but its other values range from {others.min():g} to {others.max():g}. If that is a code for a "
        f"missing value, pass `missing_value={outlier:.15g}`. If it is a mistake, correct it or use "
        "`remove`. If it is real, pass `transform=none`.",
        int(outlying_samples[0]),
    )


def transform_trait(
    trait: Trait, sample_indices: NDArray[np.intp], transform: str | None
) -> NDArray[np.float64]:
    """Return the transformed trait of these samples. If `transform` is None, an outlier is an error."""
    values = trait.values[sample_indices]
    if transform is None:
        _check_outlying_value(trait, sample_indices)
    if transform in (None, "none"):
        return values
    if trait.is_binary:
        record_warning(
            "transform_ignored",
            f"`transform={transform}` is not applied to the binary trait {trait.column.name}.",
        )
        return values
    record_detail(f"Transform: {transform}", transform=str(transform))
    if transform == "rank-normal":
        return compute_rank_normal_scores(values)
    if values.min() <= 0:
        problem = f"is {values.min():g}, which has no logarithm. Add a constant, or omit `transform`."
        raise trait.column.make_error(problem, sample_indices[values.argmin()])
    return np.log(values)
