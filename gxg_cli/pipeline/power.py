"""The power analysis, from its scenarios to its table and summary."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.power import PowerConfig
from gxg_cli.data.schemas.base import TableSchema
from gxg_cli.io.write_guard import guard_outputs
from gxg_cli.pipeline.outputs import RunOutputs
from gxg_cli.pipeline.results import AnalysisResult
from gxg_cli.power.table import PowerCurve, build_grid_scenarios, build_paper_scenarios, build_power_table
from gxg_cli.runtime.summary import record_info

STEM = "power"

type PlotWriter = Callable[[Path, pl.DataFrame, Sequence[PowerCurve], float], None]


def run_power_analysis(
    config: PowerConfig, execution: ExecutionConfig, save_plot: PlotWriter
) -> AnalysisResult:
    """Compute and write the table. With an output prefix, `save_plot` draws it."""
    outputs = RunOutputs(STEM, execution.prefix, execution.stream)
    plot_paths = [outputs.get_path(f"{STEM}.{config.figure}")] if outputs.prefix else []
    with guard_outputs([*outputs.list_paths([STEM]), *plot_paths]):
        with outputs.record_run() as summary:
            summary.options = config.to_dict()
            values = config.parameter_values
            scenarios, curves = build_grid_scenarios(values) if values else build_paper_scenarios()
            table = build_power_table(scenarios, config.alpha, config.power)
            outputs.write_table(TableSchema.from_frame(STEM, table), table)
            record_info(f"Scenarios: {len(scenarios):,}", scenario_count=len(scenarios))
            record_info(f"Sample sizes: for power {config.power:g} at family-wise alpha {config.alpha:g}")
            for path in plot_paths:
                save_plot(path, table, curves, config.power)
                record_info(f"Plot: {path}")
        outputs.save_summary(summary)
    return outputs.make_result(summary)
