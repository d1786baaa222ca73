"""Every name that format 1 stores, mapped to the attribute or keyword argument that holds its value.

The string literals in this module are in users' checkpoints, shards and prepared files, and never change.
None is derived from a Python identifier, so classes and fields can be renamed freely. docs/cluster.md
specifies the format, and `records.py` implements its container.
"""

import logging
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.call_patterns import CallPatterns
from gxg_cli.background.eigendecomposition import RelationshipEigendecomposition
from gxg_cli.background.model import BackgroundModel
from gxg_cli.background.reml import PolygenicCovariance, PolygenicFit
from gxg_cli.background.variant_model import MixedVariantModel
from gxg_cli.checkpoint.manifest import RunManifest
from gxg_cli.checkpoint.records import Record
from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.gene_pairs import GenePairConfig, GenePairScanConfig
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.runtime.job import Block, BlockResult
from gxg_cli.runtime.summary import LogMessage, RunSummary
from gxg_cli.stats.null_model import NullModel

type Json = dict[str, Any]

# The stored key of an option is its flag: that of this table, or else the parameter name with hyphens.
FLAGS_BY_PARAMETER = {"all_pairs": "--all"}
# These change no result, or follow from the release.
UNSTORED_OPTIONS = ("temp_dir", "legacy_genotypes")
# By analysis. An option that a file lacks was added after its release, and has its default.
CONFIG_TYPES: dict[str, type[AnalysisConfig]] = {
    "screen": ScreenConfig,
    "pairs": PairScanConfig,
    "pathgxg": GenePairConfig,
    "gene_pairs": GenePairScanConfig,
}
# Stored column of a block's rows -> column in memory. The other columns have their documented names.
ROW_COLUMNS = {"first": "first", "second": "second", "outcome": "outcome"}
# The ERRCODE of each stored outcome code, by position. New codes go last.
OUTCOME_ERROR_CODES = (".", ".", "FEW_JOINT", "COLLINEAR", "FEW_EFFECTIVE", "NO_CONVERGENCE", "NO_RESIDUAL")

# The level of a log line that 0.1.0 stored -> its level now.
LOG_LEVELS = {20: logging.DEBUG, 25: logging.INFO}

BACKGROUND_VALUE_NAME = "background"
ANCHORS_VALUE_NAME = "anchors"
SCREEN_ANALYSIS_NAME = "screen"
PAIR_ANALYSIS_NAME = "pairs"
GENE_PAIR_ANALYSIS_NAME = "gene_pairs"


class RecordKind(StrEnum):
    """The types of records."""

    RUN = "run"
    INPUTS = "inputs"
    VALUE = "value"
    PLAN = "plan"
    PART = "part"
    FINISHED = "finished"
    END = "end"


class RecordKey(StrEnum):
    """The keys of a record's JSON object."""

    KIND = "kind"
    TRAIT = "trait"
    NAME = "name"
    IS_COMMON = "common"
    MANIFEST = "run"
    STATISTICS_REVISION = "statistics revision"
    DIGESTS = "digests"
    VALUE = "value"
    LOG_LINES = "journal"
    SUMMARY = "summary"
    JOB_DIGEST = "identity"
    TILING_DIGEST = "tiling"
    BLOCK = "block"
    COUNTS = "counts"
    TABLES = "tables"
    IS_COMPRESSED = "gz"
    IS_COMBINED = "combine traits"
    OUTCOME = "outcome"
    SECONDS = "seconds"


class InputDigestKey(StrEnum):
    """The keys of a trait's input digests."""

    SAMPLES = "samples"
    TRAIT = "trait values"
    COVARIATES = "covariates"
    VARIANTS = "SNPs"
    GENOTYPES = "genotypes"
    RELATIONSHIPS = "relationships"


def encode_manifest(manifest: RunManifest) -> Record:
    """Return the first record of a file."""
    fields = {
        "release": manifest.release,
        "analysis": manifest.analysis,
        "command": manifest.command,
        "shard": manifest.shard,
        "flags": _encode_keys(manifest.options),
        "directory": manifest.working_directory,
        "paths": _encode_keys(manifest.paths),
        "gz": manifest.is_compressed,
        "contents": _encode_keys({name: digest for name, digest in manifest.file_digests.items() if digest}),
    }
    return Record(
        {
            RecordKey.KIND: RecordKind.RUN,
            RecordKey.MANIFEST: fields,
            RecordKey.IS_COMBINED: manifest.is_combined,
            RecordKey.STATISTICS_REVISION: manifest.statistics_revision,
        }
    )


def decode_manifest(metadata: Json) -> RunManifest:
    """Return the manifest in a file's first record, with defaults for what 0.1.0 did not store."""
    fields = metadata[RecordKey.MANIFEST]
    options, paths = _decode_keys(fields["flags"]), _decode_keys(fields["paths"])
    config_type = CONFIG_TYPES[fields["analysis"]]
    defaults = CohortConfig.get_defaults() | config_type.get_defaults()
    defaults |= dict.fromkeys([*CohortConfig.list_path_fields(), *config_type.list_path_fields()], False)
    pipes = dict.fromkeys(name for name in config_type.list_path_fields() if name in paths and name != "grm")
    return RunManifest(
        release=fields["release"],
        analysis=fields["analysis"],
        command=fields["command"],
        shard=fields["shard"],
        options={name: value for name, value in defaults.items() if name not in UNSTORED_OPTIONS} | options,
        working_directory=fields["directory"],
        paths=paths,
        is_compressed=fields["gz"],
        is_combined=metadata.get(RecordKey.IS_COMBINED, False),
        file_digests=pipes | _decode_keys(fields["contents"]),
        statistics_revision=metadata.get(RecordKey.STATISTICS_REVISION, 1),
    )


def _encode_keys(values: Mapping[str, Any]) -> Json:
    return {
        FLAGS_BY_PARAMETER.get(name, f"--{name.replace('_', '-')}"): value for name, value in values.items()
    }


def _decode_keys(values: Json) -> dict[str, Any]:
    parameters = {flag: name for name, flag in FLAGS_BY_PARAMETER.items()}
    return {parameters.get(flag, flag[2:].replace("-", "_")): value for flag, value in values.items()}


def encode_value(value: Any, summary: RunSummary) -> tuple[Json, list[NDArray[Any]]]:
    """Return the metadata and arrays of a `value` record, with the summary of its computation."""
    tree, arrays = serialize_model(value)
    return {RecordKey.VALUE: tree, RecordKey.SUMMARY: summary.to_dict()}, arrays


def decode_value(record: Record) -> tuple[Any, RunSummary]:
    """Return the value in `record`, and the summary of its computation."""
    metadata = record.metadata
    if RecordKey.SUMMARY in metadata:
        summary = RunSummary.from_dict(metadata[RecordKey.SUMMARY])
    else:
        lines = metadata[RecordKey.LOG_LINES]
        summary = RunSummary(
            messages=[LogMessage(LOG_LEVELS.get(level, level), text) for level, text in lines]
        )
    return deserialize_model(metadata[RecordKey.VALUE], record.arrays), summary


def encode_block(block: Block) -> list[int]:
    """Return the stored fields of `block`, in order."""
    return [block.row_start, block.row_stop, block.column_start, block.column_stop, block.item_count]


def decode_block(values: Sequence[int]) -> Block:
    """Return the block that `encode_block` encoded."""
    return Block(
        row_start=values[0],
        row_stop=values[1],
        column_start=values[2],
        column_stop=values[3],
        item_count=values[4],
    )


def encode_blocks(blocks: Sequence[Block]) -> NDArray[np.int64]:
    """Return an array of shape (block_count, 5)."""
    return np.array([encode_block(block) for block in blocks], "<i8").reshape(-1, 5)


def encode_block_result(block: Block, result: BlockResult) -> tuple[Json, list[NDArray[Any]]]:
    """Return the metadata of a `part` record, and its rows as a structured array."""
    stored_names = {name: stored_name for stored_name, name in ROW_COLUMNS.items()}
    rows = result.rows.rename(stored_names, strict=False)
    columns = [
        column.to_numpy().astype("S") if column.dtype == pl.String else column.to_numpy() for column in rows
    ]
    metadata: Json = {RecordKey.BLOCK: encode_block(block), RecordKey.COUNTS: result.counts.tolist()}
    return metadata, [np.rec.fromarrays(columns, formats=None, names=rows.columns), *result.arrays]


def decode_block_result(record: Record) -> BlockResult:
    """Return the result that `encode_block_result` encoded."""
    rows = record.arrays[0]
    columns = pl.DataFrame(
        {ROW_COLUMNS.get(name, name): rows[name].copy() for name in rows.dtype.names or ()}
    )
    return BlockResult(
        rows=columns.cast({pl.Binary: pl.String}),
        counts=np.array(record.metadata[RecordKey.COUNTS], np.int64),
        arrays=tuple(record.arrays[1:]),
    )


def serialize_model(value: Any) -> tuple[Any, list[NDArray[Any]]]:
    """Return a JSON tree and the arrays that it refers to by index. A shared array is stored once."""
    arrays: list[NDArray[Any]] = []
    return _encode_node(value, arrays, {}), arrays


def _encode_node(node: Any, arrays: list[NDArray[Any]], indices_by_id: dict[int, int]) -> Any:
    if isinstance(node, np.ndarray | np.generic):
        if id(node) not in indices_by_id:
            indices_by_id[id(node)] = len(arrays)
            arrays.append(np.asarray(node))
        return {"array": indices_by_id[id(node)]}
    if isinstance(node, tuple):
        return [_encode_node(item, arrays, indices_by_id) for item in node]
    if node is None or isinstance(node, int | float | str):
        return node
    class_name, fields = _encode_fields(node)
    encoded = {key: _encode_node(field, arrays, indices_by_id) for key, field in fields.items()}
    return {"class": class_name, "fields": encoded}


def deserialize_model(tree: Any, arrays: Sequence[NDArray[Any]]) -> Any:
    """Return the value that `serialize_model` encoded, bit for bit."""
    if isinstance(tree, list):
        return tuple(deserialize_model(item, arrays) for item in tree)
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        array = arrays[tree["array"]]
        return array if array.ndim else array[()]
    fields = {key: deserialize_model(node, arrays) for key, node in tree["fields"].items()}
    return _decode_model(tree["class"], fields)


def is_polygenic_tree(tree: Json) -> bool:
    """Return whether a serialized background is a mixed model, without loading its arrays."""
    return bool(tree["fields"]["polygenic"])


def _encode_fields(model: object) -> tuple[str, Json]:
    """Return the stored class name of `model`, and its field values by stored key."""
    if isinstance(model, BackgroundModel):
        return "Background", {
            "null": model.null,
            "polygenic": model.is_polygenic,
            "heritability": model.heritability,
            "covariance": model.covariance,
            "pair_scale": model.pair_scale,
            "pair_effect_scale": model.pair_effect_scale,
            "single_snps": model.variant_model,
            "pair_null": model.pair_null,
            "call_patterns": model.call_patterns,
        }
    if isinstance(model, CallPatterns):
        return "CallPatterns", {
            "masks": model.masks,
            "variance_ratios": model.variance_ratios,
            "mean_similarities": model.mean_similarities,
            "precision_diagonal": model.precision_diagonal,
        }
    if isinstance(model, NullModel):
        return "NullModel", {
            "trait": model.trait,
            "binary": model.binary,
            "basis": model.basis,
            "linear_predictor": model.linear_predictor,
            "residuals": model.residuals,
            "weights": model.weights,
        }
    if isinstance(model, MixedVariantModel):
        return "MixedSnpModel", {
            "fit": model.fit,
            "null": model.null,
            "kept": model.ols_weight,
            "factor": model.gls_weight,
            "mean_ratios": model.mean_ratios,
            "pattern_masks": model.pattern_masks,
            "pattern_inflation": model.pattern_inflation,
            "precision_diagonal": model.precision_diagonal,
        }
    if isinstance(model, PolygenicFit):
        return "PolygenicFit", {
            "covariance": model.covariance,
            "deviations": model.deviations,
            "genetic": model.genetic_values,
            "variance": model.variance,
            "fixed_part": model.fixed_effect_factor,
            "heritability": model.heritability,
            "deviance": model.deviance,
        }
    if isinstance(model, PolygenicCovariance):
        return "PolygenicCovariance", {
            "relationships": model.relationships,
            "ratio": model.ratio,
            "free_axes": model.fixed_effect_axes,
        }
    if isinstance(model, RelationshipEigendecomposition):
        return "Spectrum", {
            "values": model.eigenvalues,
            "factor": model.factor,
            "means": model.means,
            "rotation": model.rotation,
        }
    raise TypeError(f"Format 1 has no encoding for {type(model)}.")


def _decode_model(class_name: str, fields: Mapping[str, Any]) -> object:
    """Return an instance of the stored class. Keys that 0.1.0 lacked are read with `get`."""
    match class_name:
        case "Background":
            return BackgroundModel(
                null=fields["null"],
                is_polygenic=fields["polygenic"],
                heritability=fields["heritability"],
                covariance=fields["covariance"],
                pair_scale=fields["pair_scale"],
                pair_effect_scale=fields["pair_effect_scale"],
                variant_model=fields["single_snps"],
                pair_null=fields["pair_null"],
                call_patterns=fields.get("call_patterns"),
            )
        case "CallPatterns":
            return CallPatterns(
                masks=fields["masks"],
                variance_ratios=fields["variance_ratios"],
                mean_similarities=fields["mean_similarities"],
                precision_diagonal=fields["precision_diagonal"],
            )
        case "NullModel":
            return NullModel(
                trait=fields["trait"],
                binary=fields["binary"],
                basis=fields["basis"],
                linear_predictor=fields["linear_predictor"],
                residuals=fields["residuals"],
                weights=fields["weights"],
            )
        case "MixedSnpModel":
            return MixedVariantModel(
                fit=fields["fit"],
                null=fields["null"],
                ols_weight=fields["kept"],
                gls_weight=fields["factor"],
                mean_ratios=fields["mean_ratios"],
                precision_diagonal=fields.get("precision_diagonal"),
                pattern_masks=fields.get("pattern_masks"),
                pattern_inflation=fields.get("pattern_inflation"),
            )
        case "PolygenicFit":
            return PolygenicFit(
                covariance=fields["covariance"],
                deviations=fields["deviations"],
                genetic_values=fields["genetic"],
                variance=fields["variance"],
                fixed_effect_factor=fields["fixed_part"],
                heritability=fields["heritability"],
                deviance=fields["deviance"],
            )
        case "PolygenicCovariance":
            return PolygenicCovariance(
                relationships=fields["relationships"],
                ratio=fields["ratio"],
                fixed_effect_axes=fields["free_axes"],
            )
        case "Spectrum":
            return RelationshipEigendecomposition(
                eigenvalues=fields["values"],
                factor=fields["factor"],
                means=fields["means"],
                rotation=fields["rotation"],
            )
    raise ValueError(f"Format 1 has no class {class_name!r}.")
