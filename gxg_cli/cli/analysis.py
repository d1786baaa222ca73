"""What the commands of all analyses share: their options, and the call into the API."""

import sys
from collections.abc import Mapping
from typing import Any

import gxg_cli
from gxg_cli.cli.cohort_options import cohort_options
from gxg_cli.cli.execution_options import execution_options
from gxg_cli.cli.options import combine_options, make_choice_option, make_prefix_option, make_value_option
from gxg_cli.cli.process import configure_process, log_failure
from gxg_cli.config.analysis import AnalysisConfig, BackgroundMode
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig

analysis_options = combine_options(
    cohort_options,
    make_choice_option(
        "--background",
        BackgroundMode,
        AnalysisConfig.background,
        "Model of relatedness and ancestry. With auto, it is fitted if the tests are inflated.",
    ),
    make_prefix_option("--grm", "Relationship matrix, in GCTA's or PLINK's format."),
    make_value_option("--alpha", float, AnalysisConfig.alpha, None, "Family-wise error rate of the calls."),
    execution_options,
)


def call_analysis(
    function_name: str, config_type: type[AnalysisConfig], stem: str, options: Mapping[str, Any]
) -> None:
    """Load the cohort, and pass it to the API function `function_name` with the remaining `options`.

    `config_type` validates the options before anything is imported or loaded. `stem` names the log.
    """
    execution = ExecutionConfig.from_arguments(options)
    config_type.from_arguments(options)
    cohort_arguments = CohortConfig.select_arguments({"temp_dir": execution.output_directory, **options})
    arguments = {name: value for name, value in options.items() if name not in cohort_arguments}
    with log_failure(execution, stem):
        configure_process(execution)
        cohort = gxg_cli.load_cohort(**cohort_arguments, threads=execution.threads, memory=execution.memory)
        getattr(gxg_cli, function_name)(cohort, **({"out": sys.stdout.buffer} | arguments))
