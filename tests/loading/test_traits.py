import numpy as np
import pytest
from scipy import stats

IS_CASE = np.arange(41) % 3 == 0


def encode_status(control, case):
    return [case if is_case else control for is_case in IS_CASE]


@pytest.mark.parametrize("code", ["NA", "na", "nan", "NaN", ".", "", "-9", "-9.0", "#N/A"])
def test_missing_values_are_excluded_and_counted(input_files, code):
    cohort = input_files.load_cohort(pheno=input_files.write_table(Y=[code, code, *input_files.trait[2:]]))
    assert np.array_equal(cohort.trait, input_files.trait[2:])
    assert "Samples left out for a missing trait: 2" in input_files.log


def test_minus_nine_within_range_requires_missing_value(input_files):
    path = input_files.write_table(Y=[-20, -9, *input_files.trait[2:]])
    message = input_files.get_error_message(pheno=path)
    assert "`missing_value=NA`" in message
    assert "line 3" in message
    assert input_files.load_cohort(pheno=path, missing_value="NA").trait[:2].tolist() == [-20, -9]
    assert input_files.load_cohort(pheno=path, missing_value="-9").sample_count == 40


def test_other_missing_codes(input_files):
    path = input_files.write_table(Y=["-999.0", *input_files.trait[1:]])
    assert "`missing_value=-999`" in input_files.get_error_message(pheno=path)
    assert input_files.load_cohort(pheno=path, missing_value="-999").sample_count == 40
    assert (
        input_files.load_cohort(
            pheno=input_files.write_table(Y=["unknown", *input_files.trait[1:]]), missing_value="unknown"
        ).sample_count
        == 40
    )


@pytest.mark.parametrize(
    ("control", "case"),
    [(1, 2), (0, 1), ("0.0", "1.0"), ("control", "case"), ("FALSE", "TRUE"), ("unaffected", "affected"),
     ("no", "yes"), ("healthy", "RA"), (10, 11)],
)  # fmt: skip
@pytest.mark.parametrize("in_fam", [False, True])
def test_binary_codings_agree(input_files, control, case, in_fam):
    input_files.write_fileset(trait=encode_status(control, case))
    cohort = (
        input_files.load_cohort()
        if in_fam
        else input_files.load_cohort(pheno=input_files.write_table(Y=encode_status(control, case)))
    )
    assert cohort.is_binary
    assert np.array_equal(cohort.trait, IS_CASE)
    assert f"Case value: {str(case).lower().removesuffix('.0')} " in input_files.log


def test_text_trait_ignores_case_and_missing_code(input_files):
    cohort = input_files.load_cohort(
        pheno=input_files.write_table(Y=["-9", "Control", *encode_status("control", "CASE")[2:]])
    )
    assert np.array_equal(cohort.trait, IS_CASE[1:])


def test_zero_is_missing_in_a_fam(input_files):
    input_files.write_fileset(trait=[0, *encode_status(1, 2)[1:]])
    assert np.array_equal(input_files.load_cohort().trait, IS_CASE[1:])
    assert np.array_equal(input_files.load_cohort(trait="quantitative").trait, IS_CASE[1:] + 1)
    assert input_files.load_cohort(trait="quantitative", missing_value="NA").trait[0] == 0


def test_zero_one_and_two_in_a_trait_file_are_ambiguous(input_files):
    path = input_files.write_table(Y=[0, *encode_status(1, 2)[1:]])
    assert "`trait=binary`" in input_files.get_error_message(pheno=path)
    assert np.array_equal(input_files.load_cohort(pheno=path, trait="binary").trait, IS_CASE[1:])
    assert input_files.load_cohort(pheno=path, trait="quantitative").trait[:4].tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([3] * 41, {}, "is 3 for every sample"),
        (["NA"] * 41, {}, "missing for every sample"),
        ([f"colour{index % 5}" for index in range(41)], {}, "text with 5 different values"),
        ([*range(40), "high"], {}, "line 42: Y is 'high'"),
        ([*range(40), "inf"], {}, "line 42: Y is 'inf'"),
        ([f"{index + 1},250" for index in range(41)], {}, "decimals or thousands"),
        (range(41), {"trait": "binary"}, "more than two values"),
        (range(41), {"transform": "log"}, "line 2: Y is 0, which has no logarithm"),
        (range(41), {"pheno_name": ("Z",)}, "no column 'Z', which `pheno_name` names. Choose from Y"),
        ([*range(5), *["NA"] * 36], {}, "has 5 samples to analyze"),
    ],
)
def test_invalid_trait_raises(input_files, values, options, expected):
    assert expected in input_files.get_error_message(pheno=input_files.write_table(Y=values), **options)


def test_transforms_use_analyzed_samples(input_files):
    values = np.exp(input_files.trait).round(1) + 0.1
    options = {
        "pheno": input_files.write_table(Y=values),
        "covar": input_files.write_table("c", X=["NA", *range(40)]),
    }
    assert np.allclose(input_files.load_cohort(transform="log", **options).trait, np.log(values[1:]))
    expected = stats.norm.ppf((stats.rankdata(values[1:]) - 0.5) / 40)
    assert np.allclose(input_files.load_cohort(transform="rank-normal", **options).trait, expected)


@pytest.mark.parametrize(("value", "count"), [(999, 1), (9999, 7), (-500.5, 2)])
def test_outlying_value_requires_explicit_transform(input_files, value, count):
    path = input_files.write_table(Y=[*[value] * count, *input_files.trait[count:]])
    message = input_files.get_error_message(pheno=path)
    assert f"line 2: Y is {value} in {count} sample" in message
    assert all(text in message for text in ("(s0", f"`missing_value={value}`", "`transform=none`"))
    assert input_files.load_cohort(pheno=path, transform="none").trait[0] == value
    assert input_files.load_cohort(pheno=path, transform="rank-normal").sample_count == 41
    assert input_files.load_cohort(pheno=path, missing_value=str(value)).sample_count == 41 - count
    remove = input_files.write_file("remove", "".join(f"s{index}\n" for index in range(count)))
    assert input_files.load_cohort(pheno=path, remove=remove).sample_count == 41 - count


@pytest.mark.parametrize(
    "values", [2.0 ** np.arange(41), [*range(39), 9000, 9001], [*range(40), 429], encode_status(0, 999)]
)
def test_heavy_tails_and_separate_clusters_are_accepted(input_files, values):
    assert input_files.load_cohort(pheno=input_files.write_table(Y=values)).sample_count == 41


def test_missing_code_above_covariate_range_is_ambiguous(input_files):
    path = input_files.write_table(AGE=[999, *range(20, 60)])
    assert "line 2: AGE is 999" in input_files.get_error_message(covar=path)
    assert input_files.load_cohort(covar=path, missing_value="999").sample_count == 40
    assert input_files.load_cohort(covar=path, missing_value="NA").covariates[0, 0] == 999


@pytest.mark.parametrize(("control", "case"), [("CN", "AD"), ("low", "high"), ("O", "Y"), ("yes", "true")])
@pytest.mark.parametrize("trait_type", ["auto", "quantitative"])
def test_unknown_words_require_case_value(input_files, control, case, trait_type):
    path = input_files.write_table(Y=encode_status(control, case))
    assert "`case_value`" in input_files.get_error_message(pheno=path, trait=trait_type)
    assert np.array_equal(
        input_files.load_cohort(pheno=path, trait=trait_type, case_value=(case.swapcase(),)).trait, IS_CASE
    )
    assert np.array_equal(
        input_files.load_cohort(pheno=path, trait=trait_type, case_value=(control,)).trait, ~IS_CASE
    )


def test_case_value_overrides_numeric_order(input_files):
    path = input_files.write_table(Y=encode_status("2.0", "1.0"))
    assert np.array_equal(input_files.load_cohort(pheno=path, case_value=("1",)).trait, IS_CASE)
    assert "names both" in input_files.get_error_message(pheno=path, case_value=("1", "2"))
    assert "no binary trait has the value of `case_value=3`" in input_files.get_error_message(
        pheno=path, case_value=("3",)
    )


def test_none_is_missing_only_in_psam(input_files):
    path = input_files.write_table(
        "d.psam",
        Y=["NONE", *encode_status("control", "case")[1:]],
        SITE=["a", "NONE", *"aaabbbccc" * 4, *"aaa"],
    )
    cohort = input_files.load_cohort(pheno=path, pheno_name=("Y",), covar=path)
    assert np.array_equal(cohort.trait, IS_CASE[2:])
    assert cohort.covariate_names == ["SITE=b", "SITE=c"]
    assert input_files.load_cohort(
        covar=input_files.write_table(DRUG=encode_status("NONE", "statin"))
    ).covariate_names == ["DRUG=statin"]


def test_fam_columns_after_the_sixth_are_selectable_traits(input_files):
    input_files.write_fileset(
        trait=[f"{value} {index} {-value}" for index, value in enumerate(input_files.trait)]
    )
    assert np.array_equal(input_files.load_cohort().trait, input_files.trait)
    assert "PHENO2 to PHENO3" in input_files.log
    assert np.array_equal(input_files.load_cohort(pheno_name=("PHENO3",)).trait, -input_files.trait)
