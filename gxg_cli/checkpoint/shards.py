"""Finding the shards of a run, and reporting those that cannot be merged."""

import json
import re
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from gxg_cli.checkpoint.file import CheckpointFile
from gxg_cli.checkpoint.format_v1 import CONFIG_TYPES
from gxg_cli.checkpoint.manifest import list_input_differences
from gxg_cli.errors import GxgError

type PathsByShard = dict[int, Path]


def find_shards(prefix: str) -> dict[str, list[CheckpointFile]]:
    """Return all shards in order, for each analysis that has any under `prefix`."""
    pattern = re.compile(rf"{re.escape(Path(prefix).name)}\.([1-9][0-9]*)\.(\w+)\.(shard|checkpoint)")
    paths: dict[tuple[str, str], PathsByShard] = defaultdict(dict)
    for path in Path(prefix).parent.iterdir():
        if match := pattern.fullmatch(path.name):
            paths[match[2], match[3]][int(match[1])] = path
    shards_by_analysis = {
        analysis: shards
        for analysis in CONFIG_TYPES
        if (shards := _load_shards(prefix, analysis, paths[analysis, "shard"], paths[analysis, "checkpoint"]))
    }
    if not shards_by_analysis:
        raise GxgError(
            f"There are no shards such as {prefix}.1.pairs.shard or {prefix}.1.screen.shard. Give the prefix "
            "that `out` had in the runs with `parallel`."
        )
    return shards_by_analysis


def _load_shards(
    prefix: str, analysis: str, shard_paths: PathsByShard, checkpoint_paths: PathsByShard
) -> list[CheckpointFile]:
    """Open the shards, or raise one `GxgError` that lists every problem."""
    problems: dict[int, str] = {}
    files: dict[int, CheckpointFile] = {}
    for number, path in sorted((checkpoint_paths | shard_paths).items()):
        try:
            file = CheckpointFile(path, require_end_record=number in shard_paths)
        except GxgError as error:
            problems[number] = str(error)
            continue
        if file.manifest.shard and file.manifest.shard[0] == number:
            files[number] = file
        elif file.manifest.shard:
            problems[number] = f"renamed from shard {file.manifest.shard[0]}"
    # Every new run replaces the first shards, so the first file has the current count.
    shard_count = _get_shard_count(next(iter(files.values()))) if files else 0
    reference = _select_reference(
        [
            file
            for number, file in files.items()
            if number in shard_paths and _get_shard_count(file) == shard_count
        ]
    )
    for number in sorted({*range(1, shard_count + 1), *files} - problems.keys()):
        differences = (
            _list_shard_differences(files[number], reference) if reference and number in files else []
        )
        if number not in files:
            problems[number] = "missing"
        elif number > shard_count:
            stale_count = _get_shard_count(files[number])
            problems[number] = f"left from a run in {stale_count} shards; delete {prefix}.K.* for each"
        elif number not in shard_paths or (differences and number in checkpoint_paths):
            problems[number] = "unfinished; wait, or run again with `resume`"
        elif reference and differences:
            problems[number] = f"unlike {reference.path}: {'; '.join(differences)}"
    if problems:
        total = f" of {shard_count}" if shard_count else ""
        raise GxgError(
            f"The shards {prefix}.K.{analysis}.shard{total} cannot be merged.\n{_format_problems(problems)}"
        )
    return list(files.values())


def _get_shard_count(shard: CheckpointFile) -> int:
    assert shard.manifest.shard
    return shard.manifest.shard[1]


def _select_reference(shards: list[CheckpointFile]) -> CheckpointFile | None:
    """Return the first of the shards with the most frequent options and inputs."""
    signatures = list(map(_compute_signature, shards))
    return shards[signatures.index(Counter(signatures).most_common(1)[0][0])] if shards else None


def _compute_signature(shard: CheckpointFile) -> int:
    digests = {name: trait.digests for name, trait in shard.traits.items()}
    return hash(json.dumps([shard.manifest.options, shard.manifest.file_digests, digests], sort_keys=True))


def _list_shard_differences(shard: CheckpointFile, reference: CheckpointFile) -> list[str]:
    if differences := shard.manifest.list_differences(reference.manifest):
        return differences
    if shard.traits.keys() != reference.traits.keys():
        return ["the traits differ"]
    for name, trait in shard.traits.items():
        if differences := list_input_differences(trait.digests, reference.traits[name].digests):
            return differences
    return []


def _format_problems(problems: dict[int, str]) -> str:
    numbers_by_problem: dict[str, list[int]] = defaultdict(list)
    for number, problem in sorted(problems.items()):
        numbers_by_problem[problem].append(number)
    return "\n".join(
        f"  shard{'s' if len(numbers) > 1 else ''} {_format_ranges(numbers)}: {problem}"
        for problem, numbers in numbers_by_problem.items()
    )


def _format_ranges(numbers: list[int]) -> str:
    """Return a list such as 2,5-7, which Slurm accepts as array indices."""
    groups = groupby(enumerate(numbers), lambda item: item[1] - item[0])
    ranges = [[number for _, number in group] for _, group in groups]
    return ",".join(
        f"{members[0]}-{members[-1]}" if len(members) > 1 else str(members[0]) for members in ranges
    )
