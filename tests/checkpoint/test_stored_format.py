"""format_1/ holds files as release 0.1.0 wrote them. They must stay readable, so never regenerate them."""

import dataclasses
import json
import shutil
import struct
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxg_cli.background.call_patterns import CallPatterns
from gxg_cli.background.eigendecomposition import RelationshipEigendecomposition
from gxg_cli.background.model import BackgroundModel
from gxg_cli.background.reml import PolygenicCovariance, PolygenicFit
from gxg_cli.background.variant_model import MixedVariantModel
from gxg_cli.checkpoint import format_v1
from gxg_cli.checkpoint.file import CheckpointFile
from gxg_cli.checkpoint.manifest import list_input_differences
from gxg_cli.errors import GxgError
from gxg_cli.runtime import digests
from gxg_cli.stats.fit_result import ERROR_CODES
from gxg_cli.stats.null_model import NullModel

RELEASE_DIRECTORY = Path(__file__).parent / "format_1"
INPUTS = ["--bfile", "d", "--grm", "d"]
PAIRS = ["limepi", "pairs", *INPUTS, "--top", 4, "--max-p", 1, "--min-joint", 1]
ALL_PAIRS = ["limepi", "pairs", *INPUTS, "--all", "--max-p", 1, "--min-joint", 1]
STORED_COLUMNS = ["ID1", "ID2", "OBS_CT", "JOINT_CT", "R2", "BETA_INT", "SE", "T_STAT", "DF", "P"]


@pytest.fixture
def release_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE_DIRECTORY, tmp_path / "sample"))


def test_shards_merge_with_all_rows(release_files, run_cli, read_table):
    run_cli("merge", "old")
    assert "old.1.pairs.shard was computed by gxg 0.1.0" in Path("old.pairs.log").read_text()
    for name, columns in (("pairs", STORED_COLUMNS), ("screen", ["ID", "STAT", "P", "ERRCODE"])):
        merged, expected = (read_table(Path(f"{prefix}.{name}.tsv")) for prefix in ("old", "expected"))
        assert merged.select(columns).equals(expected.select(columns))


def test_merge_of_earlier_release_accepts_input_coding_flag(release_files, run_cli):
    run_cli("merge", "old", "--missing-value", "NA")
    assert "--maf is 0.02, not 0.01" in run_cli("merge", "old", "--maf", 0.02, status=1)


def test_outdated_shards_are_recomputed_and_never_mixed(release_files, run_cli):
    stderr = run_cli(*PAIRS, "--parallel", 1, 2, "--out", "old", "--resume")
    assert "Its blocks are recomputed" in stderr and "Each shard recomputes its content" in stderr
    assert "the other shards: old.2.pairs.shard" in run_cli("merge", "old", status=1)
    run_cli(*PAIRS, "--parallel", 2, 2, "--out", "old", "--resume")
    assert "0.1.0" not in run_cli("merge", "old")
    run_cli(*PAIRS, "--out", "new")
    assert Path("old.pairs.tsv").read_bytes() == Path("new.pairs.tsv").read_bytes()


@pytest.mark.parametrize("command, prefix", [(PAIRS, "killed"), (ALL_PAIRS, "killed_all")])
def test_mixed_model_checkpoint_is_recomputed(release_files, run_cli, command, prefix):
    stderr = run_cli(*command, "--out", prefix, "--resume")
    assert "computed by gxg 0.1.0" in stderr and "recomputed" in stderr and "Pairs resumed" not in stderr
    run_cli(*command, "--out", "new")
    assert Path(f"{prefix}.pairs.tsv").read_bytes() == Path("new.pairs.tsv").read_bytes()


@pytest.mark.parametrize(
    "command, prefix, expected_prefix",
    [(PAIRS, "killed", "expected"), (ALL_PAIRS, "killed_all", "expected_all")],
)
def test_stored_blocks_keep_their_variant_order(
    release_files, run_cli, read_table, monkeypatch, command, prefix, expected_prefix
):
    monkeypatch.setattr("gxg_cli.checkpoint.manager.STATISTICS_REVISION", 1)
    monkeypatch.setattr("gxg_cli.checkpoint.manager.has_outdated_results", lambda _: False)
    assert "Pairs resumed" in run_cli(*command, "--out", prefix, "--resume")
    actual, expected = (
        read_table(Path(f"{name}.pairs.tsv")).select("ID1", "ID2", "JOINT_CT").sort("ID1", "ID2")
        for name in (prefix, expected_prefix)
    )
    assert actual.equals(expected)


@pytest.mark.parametrize(
    "model_type",
    [
        BackgroundModel,
        CallPatterns,
        NullModel,
        MixedVariantModel,
        PolygenicFit,
        PolygenicCovariance,
        RelationshipEigendecomposition,
    ],
)
def test_every_model_field_is_stored(model_type):
    model = model_type(*(field.name for field in dataclasses.fields(model_type)))
    tree, arrays = format_v1.serialize_model(model)
    assert dataclasses.astuple(format_v1.deserialize_model(tree, arrays)) == dataclasses.astuple(model)


def test_outcome_codes_keep_their_positions():
    assert ERROR_CODES[: len(format_v1.OUTCOME_ERROR_CODES)] == format_v1.OUTCOME_ERROR_CODES


def test_renamed_or_missing_keys_are_differences():
    stored = CheckpointFile(RELEASE_DIRECTORY / "old.1.pairs.shard")
    manifest, digests = stored.manifest, stored.traits["PHENO1"].digests
    options = {"min_maf" if name == "maf" else name: value for name, value in manifest.options.items()}
    assert dataclasses.replace(manifest, options=options).list_differences(manifest) == [
        "`min_maf` is 0.01, not unrecorded",
        "`maf` is unrecorded, not 0.01",
    ]
    assert dataclasses.replace(manifest, file_digests={"anchors": "0"}).list_differences(manifest)
    incomplete_digests = {key: value for key, value in digests.items() if key != "SNPs"}
    assert list_input_differences(digests, incomplete_digests) == ["the SNPs differ"]
    assert list_input_differences(incomplete_digests, digests) == ["the SNPs differ"]


def test_documented_layout_suffices_to_read_shard(read_table):
    rows = []
    for number in (1, 2):
        file = BytesIO((RELEASE_DIRECTORY / f"old.{number}.pairs.shard").read_bytes())
        assert file.readline() == b"gxg work file, format 1\n"
        while header := file.read(24):
            metadata_length, arrays_length, *checksums = struct.unpack("<QQII", header)
            metadata, arrays = file.read(metadata_length), file.read(arrays_length)
            assert [zlib.crc32(metadata), zlib.crc32(arrays)] == checksums
            if json.loads(metadata).items() >= {"kind": "part", "name": "pairs"}.items():
                rows.append(pl.DataFrame({"P": np.load(BytesIO(arrays))["NEG_LOG10_P"].copy()}))
    expected = read_table(RELEASE_DIRECTORY / "expected.pairs.tsv")["NEG_LOG10_P"]
    np.testing.assert_allclose(pl.concat(rows)["P"].sort(descending=True), expected, rtol=1e-5)


@given(fraction=st.floats(0, 1, exclude_max=True), is_truncated=st.booleans())
def test_any_shard_corruption_is_detected(tmp_path_factory, fraction, is_truncated):
    data, path = (
        (RELEASE_DIRECTORY / "old.2.pairs.shard").read_bytes(),
        tmp_path_factory.getbasetemp() / "damaged.shard",
    )
    offset = int(fraction * len(data))
    path.write_bytes(
        data[:offset] + (b"" if is_truncated else bytes([data[offset] ^ 16]) + data[offset + 1 :])
    )
    with pytest.raises(GxgError, match="corrupt"):
        [
            record.load_record()
            for trait in CheckpointFile(path).traits.values()
            for record in trait.iter_records()
        ]


def test_later_format_is_rejected(release_files, run_cli):
    path = Path("old.2.pairs.shard")
    path.write_bytes(path.read_bytes().replace(b"format 1", b"format 2", 1))
    assert "a later release of gxg wrote it" in run_cli("merge", "old", status=1)


def test_large_file_digest_samples_both_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "SAMPLED_CHUNK_COUNT", 4)
    path, file_digests = tmp_path / "huge.bed", []
    for offset in (None, 0, 10**9 - 9, 10**8):
        with path.with_stem(str(offset)).open("wb") as file:
            file.truncate(10**9)
            if offset is not None:
                file.seek(offset)
                file.write(b"x")
        file_digests.append(digests.compute_file_digest([path.with_stem(str(offset))]))
    assert len(set(file_digests[:3])) == 3 and file_digests[3] == file_digests[0]
