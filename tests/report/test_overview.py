"""The overview of several traits, and the pages that it links to."""

import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import gxg_cli
from gxg_cli.report import writer
from tests.helpers.cli import invoke_cli

LEGACY_DIRECTORY = Path(__file__).parent / "release_0_1_0"
SPECIAL_NAME = "<b>weak</b>#é"


def build_cohort(seed=0):
    """Return traits with a strong and a weaker interaction, a null trait and a constant one."""
    rng = np.random.default_rng(seed)
    genotypes = rng.binomial(2, 0.4, (600, 20))
    noise = rng.normal(size=(3, 600))
    traits = {
        "null": noise[0],
        SPECIAL_NAME: 0.8 * genotypes[:, 4] * genotypes[:, 5] + noise[1],
        "strong.trait": 1.5 * genotypes[:, 0] * genotypes[:, 1] + noise[2],
        "constant": np.ones(600),
    }
    return gxg_cli.Cohort.from_arrays(
        genotypes, traits, chromosomes=np.arange(1, 21).astype(str), positions=np.arange(1, 21)
    )


def scan_traits(prefix, seed=0, **options):
    gxg_cli.scan_pairs(build_cohort(seed), all_pairs=True, background="none", out=prefix, **options)


def get_linked_names(page):
    return list(dict.fromkeys(unquote(link[2:]) for link in page.links if link.startswith("./")))


@pytest.mark.parametrize("combine_traits", [False, True])
def test_overview_links_to_traits_with_findings(render_report, tmp_path, combine_traits):
    scan_traits(tmp_path / "run", combine_traits=combine_traits)
    page = render_report(tmp_path / "run")
    assert "2 study-wide interactions" in page.text and "3 traits, in 600 samples" in page.text
    assert any(row.startswith("strong.trait snp0") for row in page.rows)
    assert any(row.startswith(SPECIAL_NAME) for row in page.rows)
    assert any(row.startswith("constant ") for row in page.rows)
    linked_names = get_linked_names(page)
    assert linked_names == ["run.strong.trait.html", "run._b_weak__b__é.html"]
    assert {path.name for path in tmp_path.glob("*.html")} == {"run.html", *linked_names}

    trait_page = render_report(tmp_path / "run.strong.trait")
    assert "1 interaction found" in trait_page.text and "Study-wide P" in trait_page.text
    assert "snp4 × snp5" not in " ".join(trait_page.plots)
    assert trait_page.get_plot_texts("snp0 × snp1")
    assert "Caution" not in trait_page.text and "Left out" not in trait_page.text
    assert "No interaction found" in render_report(tmp_path / "run.null").text


def test_only_best_traits_get_pages(render_report, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_TRAIT_PAGE_COUNT", 1)
    scan_traits(tmp_path / "run")
    assert get_linked_names(render_report(tmp_path / "run")) == ["run.strong.trait.html"]


def test_trait_files_of_earlier_run_are_not_mixed_into_combined_study(render_report, tmp_path):
    scan_traits(tmp_path / "run", seed=1)
    scan_traits(tmp_path / "run", combine_traits=True)
    render_report(tmp_path / "run")
    page = render_report(tmp_path / "run.strong.trait")
    assert "from run.pairs.tsv, run.cells.tsv, run.findings.tsv." in page.text


def test_trait_of_another_run_does_not_get_study_findings(render_report, tmp_path):
    scan_traits(tmp_path / "run")
    scan_traits(tmp_path / "other", seed=1)
    for path in tmp_path.glob("other.strong.trait.*"):
        shutil.copy(path, tmp_path / path.name.replace("other", "run"))
    page = render_report(tmp_path / "run.strong.trait")
    assert "Left out as the output of another run: run.findings.tsv" in page.text
    assert "Study-wide P" not in page.text


def test_combined_table_without_summaries_is_rejected(tmp_path):
    scan_traits(tmp_path / "run", combine_traits=True)
    for path in tmp_path.glob("*.json"):
        path.unlink()
    assert "it holds several traits" in invoke_cli("report", tmp_path / "run", status=1).stderr


@pytest.mark.parametrize("combine_traits", [False, True])
def test_overview_of_screens(render_report, tmp_path, combine_traits):
    gxg_cli.screen_variants(
        build_cohort(), background="none", out=tmp_path / "run", combine_traits=combine_traits
    )
    page = render_report(tmp_path / "run")
    assert "2 of 3 traits with findings" in page.text
    assert len(get_linked_names(page)) == 2
    assert "2 significant SNPs" in render_report(tmp_path / "run.strong.trait").text


def test_overview_of_first_release_names_separate_runs(render_report, tmp_path):
    for trait in ("BMI", "HDL"):
        shutil.copy(LEGACY_DIRECTORY / "run.pairs.tsv", tmp_path / f"run.{trait}.pairs.tsv")
        log = (LEGACY_DIRECTORY / "run.pairs.log").read_text()
        (tmp_path / f"run.{trait}.pairs.log").write_text(
            log.replace("PHENO1", trait).replace("--out run", f"--out run.{trait}")
        )
    page = render_report(tmp_path / "run")
    assert "2 of 2 traits with findings" in page.text and "come from 2 separate runs" in page.text
    assert get_linked_names(page) == ["run.BMI.html", "run.HDL.html"]
