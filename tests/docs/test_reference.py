"""Consistency of docs/reference.md and the help text with the click commands."""

import re
import shlex
from pathlib import Path

import click
import pytest

from gxg_cli.data.schemas.gene_pairs import GENE_PAIR_SCHEMA, TERM_SCHEMA, TUNING_SCHEMA
from gxg_cli.data.schemas.pairs import CELL_SCHEMA, PAIR_SCHEMA_WITH_GENES
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from tests.helpers.cli import invoke_cli

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"(?ms)^## `?(.*?)`?\n(.*?)(?=^## |\Z)", REFERENCE))
ANALYSES = ("gxg limepi screen", "gxg limepi pairs", "gxg pathgxg fit", "gxg pathgxg scan")


def get_long_flags(command):
    return {flag: param for param in command.params for flag in param.opts if flag.startswith("--")}


def test_reference_lists_exact_flags_and_choices_of_each_command(commands):
    for command_path, command in commands.items():
        if isinstance(command, click.Group):
            continue
        text = SECTIONS[command_path] + SECTIONS["Flags of the three analyses"] * (command_path in ANALYSES)
        flags = get_long_flags(command)
        assert set(flags) <= set(re.findall(r"`(--[\w-]+)", text)), command_path
        first_cells = " ".join(re.findall(r"(?m)^\| (`--.*?) \|", text))
        assert set(re.findall(r"`(--[\w-]+)", first_cells)) <= set(flags), command_path
        for flag, param in flags.items():
            for choice in getattr(param.type, "choices", ()):
                assert f"`{choice}`" in (REFERENCE if flag == "--gene-map-format" else text), (
                    command_path,
                    flag,
                )


def parse_documented_columns(introduction):
    """Return the column names in the table that follows `introduction`, and check their numbering."""
    table = re.search(re.escape(introduction) + r"[^|]*((?:\|.*\n)+)", REFERENCE)[1]
    names = []
    for first, last, column_names in re.findall(r"(?m)^\| (\d+)(?:–(\d+))? \| `(.*?)`", table):
        if int(first) <= len(names):  # Another test's trailing columns take the same positions.
            del names[int(first) - 1 :]
        assert int(first) == len(names) + 1, column_names
        names += column_names.split()
        assert int(last or first) == len(names), column_names
    return tuple(names)


@pytest.mark.parametrize(
    "schema",
    [
        SCREEN_SCHEMA,
        PAIR_SCHEMA_WITH_GENES,
        CELL_SCHEMA,
        TERM_SCHEMA,
        TUNING_SCHEMA,
        GENE_PAIR_SCHEMA,
    ],
    ids=lambda schema: schema.stem,
)
def test_reference_matches_table_schema(schema):
    names = list(parse_documented_columns(f"`PREFIX.{schema.stem}.tsv` has"))
    trailing_names = ["BETA_INT", "SE_INT"] if schema is SCREEN_SCHEMA else []
    assert names == [*schema.column_names, *trailing_names]


def test_reference_matches_auxiliary_table_columns(read_table):
    example = ROOT / "example_data"
    genes = ("--gene-map", example / "pathways.genes", "--gmt", example / "pathways.gmt", "--list-pathways")
    tables = {
        "`PREFIX.truth.tsv` has": example / "cohort.truth.tsv",
        "`PREFIX.power.tsv` has": invoke_cli("limepi", "power", "--h2", 0.1).stdout,
        "`--list-pathways` prints": invoke_cli(
            "pathgxg", "fit", "--bfile", example / "cohort", *genes
        ).stdout,
    }
    for introduction, table in tables.items():
        assert parse_documented_columns(introduction) == tuple(read_table(table).columns)


def test_help_examples_parse(commands):
    for command_path, command in commands.items():
        text = command.get_help(click.Context(command))
        examples = re.findall(r"(?m)^ +(gxg .*)", text.partition("Example")[2].replace("\\\n", ""))
        assert examples and all(example.startswith(command_path) for example in examples), command_path
        for example in examples:
            name = max((name for name in commands if example.startswith(name)), key=len)
            parser = commands[name].make_parser(click.Context(commands[name]))
            assert parser.parse_args(shlex.split(example.removeprefix(name)))[1] == [], example
