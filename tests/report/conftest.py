import base64
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import gxg_cli
from gxg_cli.io.result_writer import write_table
from tests.helpers.cli import invoke_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "example_data"


class ParsedReport(HTMLParser):
    """The text, tag names, table rows and plot texts of an HTML report."""

    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.rows, self.plots, self._parts = path, set(), [], {}, []
        self.links = []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._parts.append({"sup": "^", "a": "", "i": "", "span": ""}.get(tag, " "))
        if tag == "a":
            self.links.append(dict(attributes)["href"])
        if tag == "tr":
            self._row_start = len(self._parts)
        if tag == "img":
            image = dict(attributes)
            svg = ElementTree.fromstring(base64.b64decode(image["src"].partition(",")[2]))
            self.plots[image["alt"]] = [node.text for node in svg.findall(".//{*}text")]

    def handle_endtag(self, tag):
        if tag == "tr":
            self.rows.append(" ".join("".join(self._parts[self._row_start :]).split()))

    def handle_data(self, data):
        self._parts.append(data)

    def get_plot_texts(self, alt_substring):
        """Return the text elements of the only plot whose alt text contains `alt_substring`."""
        (texts,) = [texts for description, texts in self.plots.items() if alt_substring in description]
        return texts


@pytest.fixture(scope="session")
def render_report():
    """Function that runs `gxg report` and parses the page PREFIX.html."""

    def render_page(prefix, *arguments):
        invoke_cli("report", prefix, *arguments)
        return ParsedReport(Path(f"{prefix}.html"))

    return render_page


@pytest.fixture(scope="session")
def example_prefix(tmp_path_factory):
    """Output prefix of a pair scan and a gene-pair fit of the example data."""
    prefix = tmp_path_factory.mktemp("example") / "run"
    gxg_cli.scan_pairs(gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort"), out=prefix)
    gxg_cli.fit_gene_pairs(
        gxg_cli.load_cohort(bfile=EXAMPLE_DIRECTORY / "cohort", pheno=EXAMPLE_DIRECTORY / "pathways.pheno"),
        gene_map=EXAMPLE_DIRECTORY / "pathways.genes",
        gmt=EXAMPLE_DIRECTORY / "pathways.gmt",
        out=prefix,
    )
    return prefix


@pytest.fixture
def copy_example_files(example_prefix, tmp_path):
    """Function that copies the example outputs with the given suffixes, and returns their new prefix."""

    def copy_files(*suffixes):
        for suffix in suffixes:
            shutil.copy(f"{example_prefix}.{suffix}", tmp_path)
        return tmp_path / example_prefix.name

    return copy_files


@pytest.fixture(scope="session")
def edit_summary():
    """Function that updates the values of the JSON summary at a path, and sets its warning codes."""

    def edit_file(path, warning_codes=(), **values):
        data = json.loads(Path(path).read_text())
        data["values"] |= values
        data["warnings"] = [{"code": code, "message": f"message of {code}"} for code in warning_codes]
        Path(path).write_text(json.dumps(data))

    return edit_file


@pytest.fixture(scope="session")
def special_character_names():
    return ["<b>x</b>", "$x^2$", "$\\frac{$", "'><script>alert(1)</script>", "{{7*7}}", "_&amp;基因\x01"]


@pytest.fixture(scope="session")
def large_result_prefix(example_prefix, read_table, special_character_names, tmp_path_factory):
    """Prefix of tables with 2,000 findings, 331 contigs and special characters in names; no summaries."""
    prefix, rng = tmp_path_factory.mktemp("large") / "run", np.random.default_rng(1)
    variant_count, clump_count, card_count = 30_000, 2000, 12
    chromosomes = [*map(str, range(1, 30)), "X", "0", *(f"scaffold_{number}" for number in range(300))]
    probabilities = np.array([100] * 31 + [1] * 300) / 3400
    names = [*special_character_names, "long" * 500, *(f"rs{number}" for number in range(variant_count))][
        :variant_count
    ]
    variants = pl.DataFrame(
        {
            "CHROM": rng.choice(chromosomes, variant_count, p=probabilities),
            "POS": rng.integers(1, 10**8, variant_count),
            "ID": names,
        }
    ).with_columns(
        POS=pl.when(pl.col("CHROM").str.starts_with("s")).then(pl.col("POS") // 100).otherwise("POS")
    )
    neg_log10_p = -np.log10(rng.random(variant_count))
    neg_log10_p[:4] = 900, 700, 500, 400
    write_table(Path(f"{prefix}.screen.tsv"), variants.with_columns(NEG_LOG10_P=neg_log10_p))

    def select_example_rows(stem, row_indices):
        return read_table(Path(f"{example_prefix}.{stem}.tsv"))[row_indices]

    neg_log10_p = np.geomspace(5000.5, 12, clump_count)
    endpoint_columns = {
        f"{name}{side + 1}": variants[name][side : 2 * clump_count : 2]
        for name in variants.columns
        for side in (0, 1)
    }
    findings = pl.DataFrame({**endpoint_columns, "CLUMP": np.arange(clump_count) + 1, "P": neg_log10_p})
    pairs = select_example_rows("pairs", [0] * clump_count).with_columns(*findings, NEG_LOG10_P=neg_log10_p)
    write_table(Path(f"{prefix}.pairs.tsv"), pairs, ["P"])
    cells = select_example_rows("cells", list(range(9)) * card_count).with_columns(
        *findings[np.arange(9 * card_count) // 9]
    )
    write_table(Path(f"{prefix}.cells.tsv"), cells, ["P"])
    genes = select_example_rows("pathgxg", [0] * 500).with_columns(
        GENE1=pl.Series(names)[np.arange(500) // 3],
        GENE2=pl.Series(names)[np.arange(500) + 1],
        CALL=np.resize(["interaction", "linked", "unconfirmed"], 500),
        CLUMP=np.arange(500) + 1,
        PATHWAY_CT=rng.integers(0, 9, 500),
    )
    write_table(Path(f"{prefix}.pathgxg.tsv"), genes)
    return prefix


@pytest.fixture(scope="session")
def example_page(example_prefix, render_report):
    return render_report(example_prefix)


@pytest.fixture(scope="session")
def large_page(large_result_prefix, render_report):
    return render_report(large_result_prefix)
