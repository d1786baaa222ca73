"""Means over the replicates, with bootstrap intervals."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from scripts.studies.pathgxg.trials import SelectionRates

RESAMPLE_COUNT = 2000


def summarize_rates(rates: Iterable[SelectionRates]) -> pl.DataFrame:
    """Return a row per method and setting. A change is paired, and from the setting's first method."""
    values_by_key = defaultdict(list)
    for rate in rates:
        values_by_key[rate[:3]].append(rate[3:])
    rows: list[dict[str, object]] = []
    baseline_by_setting: dict[tuple, dict[str, np.ndarray]] = {}
    for key, replicate_values in values_by_key.items():
        values = np.array(replicate_values)
        resampled = values[np.random.default_rng(0).integers(len(values), size=(RESAMPLE_COUNT, len(values)))]
        tpr, fpr, variance_fraction = np.vstack([values.mean(axis=0), resampled.mean(axis=1)]).T
        with np.errstate(divide="ignore", invalid="ignore"):
            measures = {"TPR": tpr, "FPR": fpr, "D": np.log(tpr / fpr)}
            baseline = baseline_by_setting.setdefault(key[:2], measures)
            changes = {f"{name}_CHANGE": measures[name] - baseline[name] for name in ("TPR", "D")}
        row: dict[str, object] = dict(zip(("EXPERIMENT", "SETTING", "METHOD"), key, strict=True))
        row["REPLICATES"] = len(values)
        for name, means in (measures | changes).items():
            bounds = np.quantile(means[1:], [0.025, 0.975], method="nearest")
            for suffix, value in zip(("", "_LOW", "_HIGH"), (means[0], *bounds), strict=True):
                row[name + suffix] = value if np.isfinite(value) else np.nan
        rows.append(row | {"VAR_EXPLAINED": variance_fraction[0]})
    return pl.DataFrame(rows)
