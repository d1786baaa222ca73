"""Run every ```sh and ```python block of the manual, and compare it with the ```output block after it.

A page's blocks run in order, in a temporary directory with a copy of example_data. The comparison ignores
whitespace, lets "..." match any lines, and allows numbers to differ by rounding.
"""

import contextlib
import io
import math
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_PAGE_NAMES = ("README.md", "api.md")  # The Python blocks of other pages need a cluster.
CODE_FENCE_PATTERN = re.compile(r"^( *)```.*?\n.*?^\1```$", re.MULTILINE | re.DOTALL)
SHELL_BLOCK_PATTERN, PYTHON_BLOCK_PATTERN = (
    re.compile(
        rf"^ *```(?:{language})\n(.*?)^ *```\n(?:\s*```output\n(.*?)^ *```$)?", re.MULTILINE | re.DOTALL
    )
    for language in ("sh|bash|shell", "python")
)
EXTERNAL_PROGRAM_PATTERN = re.compile(r"\b(plink1\.9|plink2|Rscript|gemma) ")
# Fail on an error anywhere in a pipeline, except SIGPIPE (status 141), which `head` causes.
STRICT_MODE_PREAMBLE = "set -uE -o pipefail; trap 'status=$?; [ $status = 141 ] || exit $status' ERR\n"
END_OF_BLOCK = "--- end of block ---"


def are_tokens_equivalent(expected, actual):
    try:
        return expected == actual or math.isclose(float(expected), float(actual), rel_tol=0.005)
    except ValueError:
        return False


def find_missing_line(expected, actual):
    """Return the first line of `expected` that `actual` does not contain in the same order, or None."""
    remaining = (line.split() for line in actual.splitlines())
    for expected_tokens in (
        line.split() for line in expected.splitlines() if line.strip() not in ("", "...")
    ):
        if not any(
            len(expected_tokens) == len(actual_tokens)
            and all(map(are_tokens_equivalent, expected_tokens, actual_tokens, strict=True))
            for actual_tokens in remaining
        ):
            return " ".join(expected_tokens)
    return None


def check_output(block, expected, actual):
    line = find_missing_line(expected, actual)
    assert line is None, f"Block did not print '{line}':\n{block}{actual}"


def run_page(text, directory, environment):
    """Run the blocks of `text` until one needs a program that is not installed; return its name or None."""
    blocks, missing_program = [], None
    for commands, expected in SHELL_BLOCK_PATTERN.findall(text):
        if missing_program := next(
            (name for name in EXTERNAL_PROGRAM_PATTERN.findall(commands) if not shutil.which(name)), None
        ):
            break
        blocks.append((commands, expected))
    script = STRICT_MODE_PREAMBLE + "".join(f"{commands}echo '{END_OF_BLOCK}'\n" for commands, _ in blocks)
    process = subprocess.run(
        ["bash", "-c", script],
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    *outputs, trailing_output = process.stdout.split(END_OF_BLOCK)
    assert len(outputs) == len(blocks), f"Block failed:\n{blocks[len(outputs)][0]}{trailing_output}"
    for (commands, expected), actual in zip(blocks, outputs, strict=True):
        check_output(commands, expected, actual)
    return missing_program


def run_python_blocks(text):
    """Run the Python blocks of `text` in order, in one namespace."""
    namespace = {}
    for code, expected in PYTHON_BLOCK_PATTERN.findall(text):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(textwrap.dedent(code), namespace)
        check_output(code, expected, output.getvalue())


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if SHELL_BLOCK_PATTERN.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_documented_commands_produce_documented_output(page, tmp_path, environment):
    shutil.copytree(ROOT / "example_data", tmp_path / "example_data")
    if missing_program := run_page(page.read_text("utf-8"), tmp_path, environment):
        pytest.skip(f"the remaining blocks need {missing_program}")


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse | cat\ntrue\n```\n",
        "```sh\nfor a in 1; do false; true; done\n```\n",
        "```sh\necho 1 2e-40\n```\n\n```output\n1 2e-41\n```\n",
        "```sh\necho a; echo b\n```\n\n```output\nb\na\n```\n",
    ],
)
def test_run_page_raises_on_failure_or_output_mismatch(text, tmp_path, environment):
    with pytest.raises(AssertionError, match=r"Block (failed|did not print)"):
        run_page(text, tmp_path, environment)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name in PYTHON_PAGE_NAMES], ids=lambda page: page.name
)
def test_documented_python_produces_documented_output(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "example_data", tmp_path / "example_data")
    monkeypatch.chdir(tmp_path)
    run_python_blocks(page.read_text("utf-8"))


@pytest.mark.parametrize(
    "text", ["```python\nassert False\n```\n", "```python\nprint(1)\n```\n\n```output\n2\n```\n"]
)
def test_run_python_blocks_raises_on_failure_or_output_mismatch(text):
    with pytest.raises(AssertionError):
        run_python_blocks(text)


def read_prose(page):
    return CODE_FENCE_PATTERN.sub("", page.read_text("utf-8"))


def get_anchors(page):
    """Return the anchors that GitHub generates from the headings of `page`."""
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", read_prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in get_anchors(target), link


def test_readme_links_to_every_page():
    readme = read_prose(PAGES[0])
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []
