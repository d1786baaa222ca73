import numpy as np
import pytest

from gxg_cli.config import limits

INDEX = np.arange(41)
CENTERS = np.array(["New York", "Oslo", "Rome"])[INDEX % 3]


def test_text_covariate_is_coded_as_indicators(input_files):
    cohort = input_files.load_cohort(covar=input_files.write_table(AGE=INDEX, CENTRE=CENTERS))
    assert cohort.covariate_names == ["AGE", "CENTRE=Oslo", "CENTRE=Rome"]
    assert np.array_equal(cohort.covariates.T, [INDEX, CENTERS == "Oslo", CENTERS == "Rome"])


def test_names_ranges_and_numeric_categories(input_files):
    columns = {f"PC{number}": input_files.rng.normal(size=41) for number in range(1, 5)}
    path = input_files.write_table(**columns, BATCH=INDEX % 3)
    cohort = input_files.load_cohort(covar=path, covar_name=("pc2-PC4",), covar_categorical=("BATCH",))
    assert cohort.covariate_names == ["PC2", "PC3", "PC4", "BATCH=1", "BATCH=2"]
    assert np.array_equal(cohort.covariates[:, 0], columns["PC2"])


def test_samples_with_missing_covariate_are_excluded(input_files):
    cohort = input_files.load_cohort(
        covar=input_files.write_table(AGE=["", "-9", *INDEX[2:]], CENTRE=[*CENTERS[:39], "NA", "-9"])
    )
    assert cohort.sample_ids == input_files.sample_ids[2:39]
    assert "covariate AGE: 2" in input_files.log
    assert "covariate CENTRE: 2" in input_files.log


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(7), "unknown", *range(33)], "line 9: X is 'unknown'"),
        ([f"{index % 4} kg" for index in INDEX], "line 2: X is '0 kg'"),
        ([f"name{index}" for index in INDEX], "41 categories"),
        (["oslo", *CENTERS[1:]], "'oslo' here and 'Oslo' elsewhere"),
        (["Oslo.", *CENTERS[1:]], "line 2: X is 'Oslo.' here"),
        (["NA"] * 41, "missing for every sample"),
    ],
)
def test_ambiguous_covariate_raises(input_files, values, expected):
    assert expected in input_files.get_error_message(covar=input_files.write_table(X=values))


def test_constant_and_collinear_covariates_are_dropped_and_named(input_files):
    a, b = input_files.rng.normal(size=(2, 41))
    cohort = input_files.load_cohort(
        covar=input_files.write_table(
            ONE=[1] * 41, A=a, B=b * 1e-6 + 5, SUM=(a + b + 3).round(6), SITE=["x"] * 41, AGE=INDEX
        )
    )
    assert cohort.covariate_names == ["A", "B", "AGE"]
    assert "constant: ONE" in input_files.log
    assert "constant: SITE" in input_files.log
    assert "collinear: SUM" in input_files.log


@pytest.mark.parametrize(
    ("centre", "name"), [(CENTERS, "CENTRE=Rome"), ((CENTERS == "Rome") * 1, "CENTRE=1")]
)
def test_separated_category_is_dropped_and_named(input_files, centre, name):
    input_files.write_fileset(trait=1 + ((CENTERS == "Rome") | (INDEX % 2 == 0)))
    cohort = input_files.load_cohort(covar=input_files.write_table(CENTRE=centre))
    assert cohort.sample_ids == [input_files.sample_ids[index] for index in INDEX[CENTERS != "Rome"]]
    assert np.array_equal(
        input_files.read_calls(cohort),
        input_files.orient_to_minor_allele(input_files.calls[:, CENTERS != "Rome"]),
    )
    assert f"all cases: 13 with {name}" in input_files.log


def test_separated_categories_are_dropped_iteratively(input_files):
    input_files.write_fileset(trait=1 + ((INDEX < 5) | (INDEX > 9) & (INDEX % 2 == 0)))
    path = input_files.write_table(
        PLATE=np.where((INDEX > 2) & (INDEX < 10), "p", "q"), SITE=np.where(INDEX < 5, "a", "b")
    )
    assert input_files.load_cohort(covar=path).sample_ids == input_files.sample_ids[10:]


def test_covariate_collinear_with_trait_raises(input_files):
    assert "COPY determines the trait" in input_files.get_error_message(
        covar=input_files.write_table(AGE=INDEX, COPY=2 * input_files.trait)
    )
    input_files.write_fileset(trait=1 + INDEX % 2)
    assert "STATUS determines the trait" in input_files.get_error_message(
        covar=input_files.write_table(STATUS=INDEX % 2)
    )


def test_shared_table_excludes_trait_from_covariates(input_files):
    path = input_files.write_table(AGE=INDEX, Y=input_files.trait)
    for options in (
        {"pheno_name": ("Y",)},
        {"covar_name": ("AGE",)},
        {"pheno_name": ("Y",), "covar_name": ("AGE-Y",)},
    ):
        cohort = input_files.load_cohort(pheno=path, covar=path, **options)
        assert (cohort.trait_name, cohort.covariate_names) == ("Y", ["AGE"])
    assert "`pheno_name`" in input_files.get_error_message(pheno=path, covar=path)


def test_exceeded_limit_raises(input_files, monkeypatch):
    path = input_files.write_table(A=CENTERS, B=np.roll(CENTERS, 1))
    for limit, value, options, expected in [
        ("MAX_COVARIATE_COLUMNS", 3, {"covar": path}, "4 columns, and the limit is 3"),
        ("MAX_COVARIATE_COLUMNS", 2, {"covar": path}, "3 categories"),
        ("MAX_TRAITS", 1, {"pheno": path}, "more traits than the limit of 1"),
        ("MAX_SAMPLES", 40, {}, "more samples than the limit of 40"),
        ("MAX_VARIANTS", 11, {}, "more SNPs than the limit of 11"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, value)
            assert expected in input_files.get_error_message(**options)
