"""Runs with many traits, and the transposed files of expression studies."""

import numpy as np
import pytest

from gxg_cli.errors import GxgError
from gxg_cli.io import column_store, text
from gxg_cli.runtime.summary import collect_summary

BED_HEADERS = {"tensorqtl": "#chr start end phenotype_id", "qtltools": "#Chr start end pid gid strand"}


def write_transposed(input_files, name, label_header, rows):
    """Write `rows` of labels and values, with the samples in reverse order."""
    lines = [[*label_header.split(), *(iid for _, iid in reversed(input_files.sample_ids))]]
    lines += [[*labels, *reversed(values)] for labels, values in rows]
    return input_files.write_file(name, "".join("\t".join(map(str, line)) + "\n" for line in lines))


@pytest.mark.parametrize("layout", ["columns", *BED_HEADERS])
def test_traits_round_trip_through_blocks_on_disk(input_files, monkeypatch, layout):
    monkeypatch.setattr(text, "BLOCK_CHARACTER_COUNT", 3000)
    monkeypatch.setattr(column_store, "MAX_BUFFER_BYTES", 100)
    traits = {f"gène{index}": values for index, values in enumerate(input_files.rng.normal(size=(20, 41)))}
    if layout == "columns":
        path = input_files.write_table(**traits)
    else:
        extra_labels = ["group", "+"] * (layout == "qtltools")
        rows = [(["chr2", 99, 150, name, *extra_labels], values) for name, values in traits.items()]
        path = write_transposed(input_files, "genes.bed", BED_HEADERS[layout], rows)
    loader = input_files.open_loader(pheno=path)
    assert loader.trait_names == list(traits)
    for name in reversed(traits):
        cohort = loader.load_cohort(name)
        assert np.array_equal(cohort.trait, traits[name])
        assert cohort.trait_interval == (None if layout == "columns" else ("2", 100, 150))


@pytest.mark.parametrize(
    ("labels", "last_value", "expected"),
    [
        ([1, 5, 9, "first"], 1, "line 3: the name 'first' is empty or occurs twice"),
        ([1, 9, 5, "second"], 1, "line 3: second has start '9' and end '5'"),
        ([1, 5, 9], 1, "line 3: found 44 columns, expected 45"),
        ([1, 5, 9, "second"], "high", "line 3, sample 's40': second is 'high'"),
    ],
)
def test_malformed_bed_file_raises(input_files, labels, last_value, expected):
    rows = [([1, 5, 9, "first"], input_files.trait), (labels, [*input_files.trait[:40], last_value])]
    path = write_transposed(input_files, "genes.bed", BED_HEADERS["tensorqtl"], rows)
    assert expected in input_files.get_error_message(pheno=path, pheno_name="second")


@pytest.mark.parametrize("corner", ["id", "SampleID", ""])
@pytest.mark.parametrize("has_numeric_ids", [False, True])
def test_transposed_covariates_equal_untransposed(input_files, corner, has_numeric_ids):
    if has_numeric_ids:
        input_files.sample_ids = [("0", str(index)) for index in range(41)]
        input_files.write_fileset(ids=input_files.sample_ids)
    columns = {
        "PC1": ["NA", *input_files.rng.normal(size=40)],
        "AGE": range(41),
        "SITE": [*"abc" * 13, "a", "b"],
    }
    expected = input_files.load_cohort(covar=input_files.write_table(**columns))
    path = write_transposed(
        input_files, "covariates", corner, [([name], row) for name, row in columns.items()]
    )
    cohort = input_files.load_cohort(covar=path)
    assert cohort.covariate_names == expected.covariate_names == ["PC1", "AGE", "SITE=b", "SITE=c"]
    assert np.array_equal(cohort.covariates, expected.covariates)


@pytest.fixture
def mixed_loader(input_files):
    trait, status = input_files.trait, np.arange(41) % 2
    partial = ["NA", *trait[1:]]
    path = input_files.write_table(A=trait, B=partial, CONSTANT=[1] * 41, C=-trait, D=partial, STATUS=status)
    return input_files.open_loader(pheno=path, covar=input_files.write_table("covariates", AGE=range(41)))


def test_group_traits_groups_by_samples_and_type(mixed_loader):
    groups, errors = mixed_loader.group_traits()
    assert groups == [["A", "C"], ["B", "D"], ["STATUS"]]
    assert list(errors) == ["CONSTANT"]
    assert "CONSTANT is 1 for every sample" in str(errors["CONSTANT"])


def test_traits_with_equal_samples_share_objects_and_summary_values(mixed_loader):
    cohorts, summaries = {}, {}
    for name in "ABCD":
        with collect_summary() as summaries[name]:
            cohorts[name] = mixed_loader.load_cohort(name)
        with pytest.raises(GxgError, match="CONSTANT"):
            mixed_loader.load_cohort("CONSTANT")
    for first, second in ("AC", "BD"):
        for attribute in ("variants", "genotypes", "covariates", "load_autosomal_genotypes"):
            assert getattr(cohorts[first], attribute) is getattr(cohorts[second], attribute)
        assert summaries[second].values == summaries[first].values | {"trait_name": second}
        assert summaries[second]["variant_count"] == 12
    assert (cohorts["C"].genotypes.sample_count, cohorts["D"].genotypes.sample_count) == (41, 40)
