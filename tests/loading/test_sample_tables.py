"""The forms of trait and covariate files, and matching by ID."""

import gzip

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gxg_cli.errors import GxgError
from gxg_cli.io.fields import WHITESPACE, split_fields, split_line
from gxg_cli.io.sample_file import build_sample_file
from gxg_cli.io.sample_matching import match_rows
from gxg_cli.io.sample_reader import read_sample_table


def quote_fields(text, delimiter):
    rows = (delimiter.join(f'"{cell}"' for cell in line.split("\t")) for line in text.splitlines())
    return "\n".join(rows)


def drop_first_column(text):
    return "".join(line.split("\t", 1)[1] for line in text.splitlines(keepends=True))


FORMS = {
    "spaces": lambda text: text.replace("\t", " "),
    "aligned": lambda text: "  " + text.replace("\t", "   ").replace("\n", " \n  "),
    "runs of tabs": lambda text: text.replace("\ts1\t", "\t\ts1\t\t"),
    "spaces and tabs": lambda text: text.replace("\ts", " s"),
    "commas": lambda text: text.replace("\t", ","),
    "commas and spaces": lambda text: text.replace("\t", ", "),
    "semicolons": lambda text: text.replace("\t", ";"),
    "decimal commas": lambda text: text.replace("\t", ";").replace(".", ","),
    "decimal commas in tabs": lambda text: text.replace(".", ","),
    "typographic minus": lambda text: text.replace("-", "−"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "quotes and commas": lambda text: quote_fields(text, ","),
    "quotes and spaces": lambda text: quote_fields(text, " "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "empty rows and columns": lambda text: (text + "\t\t\n").replace("\n", "\t\t\n").replace("\t", ","),
    "meta lines": lambda text: "##source=lab\n##n=41\n" + text,
    "title": lambda text: "Traits by IID\nExported in May, by the lab\n" + text,
    "title in Latin-1": lambda text: ("Zürich\n" + text).encode("latin-1"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "#FID": lambda text: "#" + text,
    "lower case": lambda text: text.replace("FID\tIID", "fid\tiid"),
    "IID": drop_first_column,
    "#IID": lambda text: "#" + drop_first_column(text),
    "eid": lambda text: drop_first_column(text).replace("IID", "eid"),
    "no header": lambda text: text.split("\n", 1)[1],
    "no header, commas": lambda text: text.split("\n", 1)[1].replace("\t", ","),
    "row names": lambda text: "\n".join(f"{n or ''}\t{line}" for n, line in enumerate(text.splitlines())),
    "reversed rows": lambda text: "\n".join(text.splitlines()[:1] + text.splitlines()[:0:-1]),
    "extra samples": lambda text: text + "x\ty\t1.5\nx\tz\tpending\n",
    "the file twice": lambda text: text + text,
}


@pytest.mark.parametrize("form", FORMS)
def test_table_formats_give_equal_trait(input_files, form):
    values = input_files.trait[::-1]
    path = input_files.write_file("form", FORMS[form](input_files.write_table(BMI=values).read_text()))
    cohort = input_files.load_cohort(pheno=path)
    assert cohort.sample_ids == input_files.sample_ids
    assert np.array_equal(cohort.trait, values)


def test_absent_samples_are_excluded_and_counted(input_files):
    ids = [*input_files.sample_ids[5:], ("x", "y")]
    cohort = input_files.load_cohort(pheno=input_files.write_table(ids=ids, BMI=range(5, 42)))
    assert cohort.trait.tolist() == list(range(5, 41))
    assert np.array_equal(
        input_files.read_calls(cohort), input_files.orient_to_minor_allele(input_files.calls[:, 5:])
    )
    assert "37 rows, of which 36 match" in input_files.log
    assert "table.txt: 5\n" in input_files.log
    assert "Samples analysed: 36 of 41" in input_files.log


def test_ids_are_text(input_files):
    ids = [
        ("0", name) for name in ["007", "7", "1e5", "100000", "NA12878", "NA", "7.0"]
    ] + input_files.sample_ids[7:]
    input_files.write_fileset(ids=ids)
    cohort = input_files.load_cohort(pheno=input_files.write_table(ids=ids[::-1], Y=input_files.trait[::-1]))
    assert cohort.sample_ids == ids
    assert np.array_equal(cohort.trait, input_files.trait)


@pytest.mark.parametrize("family", ["0", "{iid}", "study"])
def test_different_families_match_on_iid(input_files, family):
    ids = [(family.format(iid=iid), iid) for _, iid in input_files.sample_ids]
    assert np.array_equal(
        input_files.load_cohort(pheno=input_files.write_table(ids=ids, Y=input_files.trait)).trait,
        input_files.trait,
    )
    assert "Matched on IID alone" in input_files.log


def test_iid_with_different_fid_does_not_match(input_files):
    ids = [("other", "s0"), *input_files.sample_ids[1:]]
    assert (
        input_files.load_cohort(pheno=input_files.write_table(ids=ids, Y=input_files.trait)).sample_ids
        == input_files.sample_ids[1:]
    )
    assert "'f0 s0' and 'other s0' on line 2" in input_files.log


def test_no_match_error_shows_ids_of_both_files(input_files):
    input_files.write_fileset(ids=[(f"f{index}", "1") for index in range(41)])
    message = input_files.get_error_message(
        pheno=input_files.write_table(ids=[(f"g{index}", "1") for index in range(41)], Y=input_files.trait)
    )
    assert "'g0 1'" in message
    assert "'f0 1'" in message


def test_duplicate_iids_require_fid_column(input_files):
    input_files.write_fileset(ids=[("a", "s1"), *input_files.sample_ids[1:]])
    assert "no FID column" in input_files.get_error_message(
        pheno=input_files.write_file("y", "IID Y\ns1 1.5\n")
    )


def test_conflicting_rows_error_names_both_lines(input_files):
    message = input_files.get_error_message(
        pheno=input_files.write_table(
            ids=[*input_files.sample_ids, input_files.sample_ids[3]], Y=[*input_files.trait, 99]
        )
    )
    assert "line 5" in message
    assert "line 43" in message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "lists no samples"),
        ("FID IID Y\n", "lists no samples"),
        ("FID IID Y Z\nf0 s0 1 2\nf0 s1 3\n", "line 3: found 3 columns"),
        ("FID,IID,Y\nf0,s0,1,5\n", "line 2: found 4 columns"),
        ("FID IID Y Y\nf0 s0 1 2\n", "two columns are named 'Y'"),
        ("FID IID\nf0 s0\n", "contains no trait"),
        ("FID IID Y\nf0 s0 1\n".encode("utf-16"), "not UTF-8"),
        (gzip.compress(b"FID IID Y\nf0 s0 1\n")[:-6], "truncated"),
    ],
)
def test_malformed_sample_table_raises(input_files, content, expected):
    assert expected in input_files.get_error_message(pheno=input_files.write_file("broken", content))


def test_keep_and_remove(input_files):
    keep = input_files.write_file(
        "keep",
        "".join(
            f"{fid} {iid} extra\n" for fid, iid in input_files.sample_ids[:30] + input_files.sample_ids[:2]
        ),
    )
    cohort = input_files.load_cohort(keep=keep, remove=input_files.write_file("remove", "s0\ns40\n"))
    assert cohort.sample_ids == input_files.sample_ids[1:30]
    assert "by `keep`: 11" in input_files.log
    assert "by `remove`: 1" in input_files.log
    assert input_files.load_cohort(remove=input_files.write_file("remove", "")).sample_count == 41
    assert "no sample in common" in input_files.get_error_message(
        keep=input_files.write_file("keep", "a b\n")
    )


WORDS = st.text("abcXYZ0189_.-é", min_size=1, max_size=6)


@settings(max_examples=100)
@given(
    rows=st.lists(st.tuples(WORDS, WORDS, WORDS, WORDS), min_size=1, max_size=6),
    delimiter=st.sampled_from(["\t", " ", "  ", ",", ";", ", "]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    quote=st.sampled_from(["", '"']),
    header=st.booleans(),
)
def test_random_table_round_trips(shared_input_files, rows, delimiter, ending, quote, header):
    written = [("FID", "IID", "A", "B")] * header + rows
    text = ending.join(delimiter.join(quote + cell + quote for cell in row) for row in written)
    table = read_sample_table(shared_input_files.write_file("any", text))
    assert list(zip(table.fids, table.iids, *map(table.store.read_column, [2, 3]), strict=True)) == rows


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["FID", "IID", "ID", "a", "1", *' \t,;"#\n\r\x1f\xa0']), max_size=25).map(
        "".join
    )
)
def test_random_text_parses_or_raises_gxg_error(shared_input_files, text):
    try:
        table = read_sample_table(shared_input_files.write_file("any", text))
    except GxgError as error:
        assert "any" in str(error)
    else:
        assert (
            table.store.read_column(max(table.columns.values(), default=0)).count()
            == len(table.iids)
            == len(table.line_numbers)
        )


def format_rows(rows, delimiter=" "):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("header", "template", "name"),
    [
        ("Taxa y", "{iid} {y}", "y"),
        ("Genotype_ID y", '"{iid}" {y}', "y"),
        ("Animal ID,Body weight", "{iid},{y}", "Body weight"),
        ("id,10001", "{iid},{y}", "10001"),
        ("Line;10001", "{iid};{y}", "10001"),
        ("y strain", "{y} {iid}", "y"),
        ("family individual y", "{fid} {iid} {y}", "y"),
        ("name copy y", "{iid} {iid} {y}", "y"),
        ("#FID\t#IID\ty", "{fid}\t{iid}\t{y}", "y"),
        ('"","y"', '"{iid}",{y}', "y"),
        ('"y"', '"{iid}" {y}', "y"),
        ('"FID" "IID" "y"', '"{row}" "{fid}" "{iid}" {y}', "y"),
        ("Field trial, May\nTaxa\ty", "{iid}\t{y}", "y"),
        ("Field trial,\nMay,\nTaxa,y", "{iid},{y}", "y"),
        ("", "{iid} {y}", "PHENO1"),
        ("ID_1 ID_2 missing sex y\n0 0 0 D P", "{fid} {iid} 0 1 {y}", "y"),
        ("ID missing y\n0 0 P", "{iid} 0 {y}", "y"),
    ],
)
def test_id_column_and_header_are_detected(input_files, header, template, name):
    rows = zip(input_files.sample_ids, input_files.trait, strict=True)
    lines = [template.format(row=row + 1, fid=fid, iid=iid, y=y) for row, ((fid, iid), y) in enumerate(rows)]
    path = input_files.write_file("traits", "\n".join([header, *reversed(lines)]))
    assert input_files.open_loader(pheno=path).trait_names == [name]
    assert np.array_equal(input_files.load_cohort(pheno=path).trait, input_files.trait)


def test_numeric_ids_are_distinguished_from_values_and_row_names(input_files):
    ids = np.arange(41, 0, -1)
    input_files.write_fileset(ids=[(0, iid) for iid in ids])
    rows = [["", "age", "Animal", "y"], *zip(ids[::-1], ids % 25, ids, input_files.trait, strict=True)]
    path = input_files.write_file("traits", format_rows(rows, ","))
    assert np.array_equal(input_files.load_cohort(pheno=path, pheno_name="y").trait, input_files.trait)


def test_conflicting_id_columns_raise_unless_one_is_named_iid(input_files):
    iids = [iid for _, iid in input_files.sample_ids]
    rows = format_rows(zip(iids, np.roll(iids, 1), input_files.trait, strict=True))
    message = input_files.get_error_message(pheno=input_files.write_file("traits", "animal mate y\n" + rows))
    assert "line 2: columns 1 and 2 both contain sample IDs" in message
    path = input_files.write_file("traits", "IID mate y\n" + rows)
    assert np.array_equal(input_files.load_cohort(pheno=path, pheno_name="y").trait, input_files.trait)


def test_unmatched_first_row_is_not_a_header(input_files):
    path = input_files.write_table(ids=[("f99", "s99"), *input_files.sample_ids[1:]], Y=input_files.trait)
    path.write_text(path.read_text().partition("\n")[2])
    assert input_files.open_loader(pheno=path).trait_names == ["PHENO1"]


def test_oxford_types_select_traits_and_covariates(input_files):
    rows = [
        (*ids, 0, index % 3, index, input_files.trait[index])
        for index, ids in enumerate(input_files.sample_ids)
    ]
    path = input_files.write_file(
        "d.sample", "ID_1 ID_2 missing site age y\n0 0 0 D C P\n" + format_rows(rows)
    )
    cohort = input_files.load_cohort(pheno=path, covar=path)
    assert (cohort.trait_name, cohort.covariate_names) == ("y", ["site=1", "site=2", "age"])


@pytest.mark.parametrize("notation", ["1e+05", "1.00E+05", "100000.0", "0100000"])
def test_reformatted_numeric_id_gives_warning(input_files, notation):
    input_files.write_fileset(ids=[("f0", "100000"), *input_files.sample_ids[1:]])
    path = input_files.write_table(ids=[("f0", notation), *input_files.sample_ids[1:]], Y=input_files.trait)
    assert input_files.load_cohort(pheno=path).sample_count == 40
    assert f"'f0 100000' and 'f0 {notation}' on line 2" in input_files.summary.warnings[0].message


@pytest.mark.parametrize(
    "content",
    [
        "f0 s0\nf0 s1 low call rate\nf1 s2 duplicate\n",
        "s0\nf0 s1 duplicate\ns2 # withdrawn\n",
        "f0,s0,failed QC\nf0,s1\nf1,s2,,\n",
        "#FID IID REASON\nf0 s0\nf0 s1 low call rate\nf1 s2 duplicate\n",
        "Taxa reason\ns0 duplicate\ns1\ns2 low call rate\n",
    ],
)
def test_sample_list_lines_may_differ_in_length(input_files, content):
    cohort = input_files.load_cohort(remove=input_files.write_file("remove", content))
    assert cohort.sample_ids == input_files.sample_ids[3:]


def test_remove_list_never_matches_fid_as_iid(input_files):
    assert input_files.load_cohort(remove=input_files.write_file("remove", "s0 child\n")).sample_count == 41
    assert input_files.summary.has_warning("remove_list_unmatched")


def test_sid_distinguishes_samples_of_one_individual(input_files):
    ids = [("f", f"s{index // 2}", "ab"[index % 2]) for index in range(41)]
    input_files.write_file("d.fam", "#FID IID SID\n" + format_rows(ids))
    rows = [(*sample, value) for sample, value in zip(ids, input_files.trait, strict=True)]
    path = input_files.write_file("traits", "#FID IID SID Y\n" + format_rows(rows[::-1]))
    assert np.array_equal(input_files.load_cohort(pheno=path).trait, input_files.trait)
    for content, removed_count in [("#IID SID\ns0 a\n", 1), ("f s0\n", 2)]:
        cohort = input_files.load_cohort(pheno=path, remove=input_files.write_file("remove", content))
        assert np.array_equal(cohort.trait, input_files.trait[removed_count:])


def test_header_ids_match_joined_fid_and_iid(input_files):
    samples = build_sample_file(input_files.directory / "d.vcf", ["f0_s1", "s0", "f9_s1"]).table
    assert match_rows(samples, read_sample_table(input_files.write_table(), samples)).tolist() == [1, 0, -1]


@pytest.mark.parametrize("delimiter", ["\t", ",", ";", WHITESPACE])
@given(lines=st.lists(st.text('ab1 \t,;"', max_size=12), min_size=1, max_size=4))
def test_block_and_line_splitters_agree(delimiter, lines):
    lines = [f"x{line}" for line in lines]
    assert split_fields(pl.Series(lines), delimiter).to_list() == [split_line(x, delimiter) for x in lines]
