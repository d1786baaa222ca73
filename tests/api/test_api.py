"""The public API, and its agreement with the command line."""

import dataclasses
import hashlib
import inspect
import json
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from polars.testing import assert_frame_equal

import gxg_cli
from gxg_cli.cli.main import gxg
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.config.power import PowerConfig
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.config.simulation import SimulationConfig
from tests.helpers.cli import invoke_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"
INPUTS = {"bfile": EXAMPLE_DIRECTORY / "cohort", "pheno": EXAMPLE_DIRECTORY / "cohort.pheno"}
GENES = {"gene_map": EXAMPLE_DIRECTORY / "pathways.genes", "gmt": EXAMPLE_DIRECTORY / "pathways.gmt"}


@pytest.fixture(scope="module")
def cohort():
    return gxg_cli.load_cohort(**INPUTS)


def to_flags(arguments):
    return [word for name, value in arguments.items() for word in (f"--{name.replace('_', '-')}", value)]


def list_fields(config_type):
    return {field.name for field in dataclasses.fields(config_type)}


@pytest.mark.parametrize(
    "function_name, command, arguments",
    [
        ("screen_variants", ["limepi", "screen"], {"test": "marginal"}),
        ("scan_pairs", ["limepi", "pairs"], {"max_p": 1e-3, "top": 10}),
        ("fit_gene_pairs", ["pathgxg", "fit"], GENES | {"min_support": 1}),
    ],
)
def test_api_and_cli_give_same_table(cohort, function_name, command, arguments, tmp_path, read_table):
    result = getattr(gxg_cli, function_name)(cohort, **arguments)
    invoke_cli(*command, *to_flags(INPUTS | arguments), "--out", tmp_path / "r")
    stem = result.summary["analysis"]
    assert len(result.table) > 5
    expected = read_table(tmp_path / f"r.{stem}.tsv").cast(result.table.schema)
    assert_frame_equal(result.table, expected, check_exact=True)

    summary = gxg_cli.RunSummary.from_dict(json.loads((tmp_path / f"r.{stem}.json").read_text()))
    assert summary["sample_count"] == result.summary["sample_count"] == 2000
    assert summary.render_log() == (tmp_path / f"r.{stem}.log").read_text()
    tables = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in tmp_path.glob("*.tsv")}
    assert summary.files == tables
    assert {path.stem for path in tmp_path.glob("*.json")} == {Path(name).stem for name in tables}


def test_power_table_equals_that_of_cli(read_table):
    expected = read_table(invoke_cli("limepi", "power", "--samples", 3000).stdout)
    assert_frame_equal(gxg_cli.estimate_power(samples=3000).table, expected, check_dtypes=False)


def test_simulated_cohort_can_be_analyzed():
    cohort = gxg_cli.simulate_cohort(samples=600, snps=150, generations=0, h2=0.4)
    best = gxg_cli.scan_pairs(cohort, all_pairs=True).table.select("ID1", "ID2").row(0)
    assert set(best) == set(cohort.truth.select("ID1", "ID2").row(0))


@pytest.mark.parametrize(
    "function_name, arguments, expected",
    [
        ("screen_variants", {"test": "latnet"}, "`test`: 'latnet' is not one of"),
        ("scan_pairs", {"max_p": 2}, "`max_p`: 2 is not in the range"),
        ("scan_pairs", {"max_p": np.nan}, "`max_p`"),
        ("scan_pairs", {"top": 1.5}, "not an integer"),
        ("scan_pairs", {"all_pairs": "no"}, "neither True nor False"),
        ("scan_pairs", {"all_pairs": True, "top": 3}, "`top` has no meaning with `all_pairs`"),
        ("scan_pairs", {"anchors": "absent.txt"}, "does not exist"),
        ("scan_pairs", {"maxp": 0.1}, "Unknown keyword argument: maxp"),
        ("scan_pairs", {"resume": True}, "`resume` needs `out`"),
        ("fit_gene_pairs", GENES | {"weights": ["size", "colour"]}, "`weights`"),
    ],
)
def test_invalid_argument_is_rejected(cohort, function_name, arguments, expected):
    with pytest.raises(gxg_cli.ConfigurationError, match=expected):
        getattr(gxg_cli, function_name)(cohort, **arguments)


@pytest.mark.parametrize(
    "function_name, config_type, command_path",
    [
        ("screen_variants", ScreenConfig, ["limepi", "screen"]),
        ("scan_pairs", PairScanConfig, ["limepi", "pairs"]),
        ("fit_gene_pairs", GenePairConfig, ["pathgxg", "fit"]),
        ("estimate_power", PowerConfig, ["limepi", "power"]),
        ("simulate_cohort", SimulationConfig, ["simulate"]),
    ],
)
def test_every_flag_is_keyword_argument_with_field(function_name, config_type, command_path):
    parameters = set(inspect.signature(getattr(gxg_cli, function_name)).parameters)
    fields = list_fields(config_type) | list_fields(ExecutionConfig)
    if "cohort" in parameters:
        parameters -= {"cohort", "options"}
        parameters |= {
            *gxg_cli.AnalysisOptions.__optional_keys__,
            *inspect.signature(gxg_cli.load_cohort).parameters,
        }
        fields |= list_fields(CohortConfig)
    command = gxg
    for name in command_path:
        command = command.get_command(click.Context(command), name)
    assert {option.name for option in command.params} - {"list_pathways"} <= parameters <= fields


def test_import_changes_no_process_state():
    script = """
import csv, gc, logging, os, signal, sys
def get_state():
    return (dict(os.environ), gc.get_threshold(), csv.field_size_limit(), signal.getsignal(signal.SIGTERM),
            logging.root.handlers[:], logging.root.level, logging.getLogger("gxg").handlers[:])
import numba, polars, scipy.special  # What the libraries themselves set is not under test.
before = get_state()
import gxg_cli
for name in gxg_cli.__all__:
    getattr(gxg_cli, name)
assert get_state() == before and "click" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
