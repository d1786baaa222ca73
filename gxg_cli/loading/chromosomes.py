"""Chromosome names, and which of them are sex chromosomes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.chromosomes import (
    HUMAN_AUTOSOME_COUNT,
    NON_AUTOSOME_NAMES,
    PSEUDOAUTOSOMAL_NAMES,
    UNKNOWN_CHROMOSOME,
    build_number_aliases,
    normalize_chromosome_name,
)
from gxg_cli.errors import GxgError
from gxg_cli.io.sample_file import MALE
from gxg_cli.loading.heterozygosity import find_hemizygous_chromosomes, measure_heterozygosity
from gxg_cli.loading.merged_fileset import MergedFileset
from gxg_cli.runtime.summary import record_detail, record_info, record_warning

EXCLUDED_CHROMOSOMES = ("Y", "MT")
MAX_CHROMOSOME_NUMBER = 10**9
MAX_HUMAN_MT_POSITION = 17_000
# Bounds that hold in every build of the human genome.
MAX_HUMAN_PAR1_POSITION, MIN_HUMAN_PAR2_POSITION = 3_000_000, 150_000_000


@dataclass(frozen=True)
class Chromosomes:
    """The chromosome of each variant of a fileset."""

    names: list[str]  # Distinct.
    codes: NDArray[np.int32]  # Each SNP's index in `names`.
    autosome_count: int | None = None  # Set where the numbers that follow the autosomes mean X, Y and so on.
    hemizygous_names: tuple[str, ...] = ()  # Chromosomes that are treated as X, but keep their names.

    def get_x_mask(self) -> NDArray[np.bool_]:
        """Return whether males have one copy of each SNP."""
        return self.get_mask(["X", *self.hemizygous_names])

    def get_autosome_mask(self) -> NDArray[np.bool_]:
        """Return whether each SNP is autosomal."""
        return ~self.get_mask([*NON_AUTOSOME_NAMES, *self.hemizygous_names])

    def get_mask(self, names: Sequence[str]) -> NDArray[np.bool_]:
        """Return whether each SNP is on one of the chromosomes `names`."""
        return np.isin(self.names, names)[self.codes]

    def get_labels(self) -> pl.Series:
        """Return the CHROM column."""
        return pl.Series("CHROM", self.names).gather(self.codes)

    def compute_linkage_codes(self) -> NDArray[np.int32]:
        """Return `codes`, with the pseudoautosomal regions merged into X."""
        codes = np.arange(len(self.names), dtype=np.int32)
        is_part_of_x = np.isin(self.names, ["X", *PSEUDOAUTOSOMAL_NAMES])
        codes[is_part_of_x] = is_part_of_x.argmax()
        return codes[self.codes]

    def select_variants(self, requested: Sequence[str]) -> NDArray[np.bool_]:
        """Return whether each SNP is on a chromosome among the names and ranges in `requested`."""
        numbers = {name: int(name) for name in self.names if re.fullmatch("[0-9]{1,9}", name)}
        is_human = max(numbers.values(), default=0) == HUMAN_AUTOSOME_COUNT
        last_autosome = self.autosome_count or (HUMAN_AUTOSOME_COUNT if is_human else MAX_CHROMOSOME_NUMBER)
        numbers |= {name: last_autosome + step for step, name in enumerate(NON_AUTOSOME_NAMES, 1)}
        selected_names = []
        for item in " ".join(requested).split():
            bounds = [
                int(bound) if bound.isdecimal() else numbers.get(bound)
                for bound in map(normalize_chromosome_name, item.split("-"))
            ]
            item_names = [_decode_chromosome_number(normalize_chromosome_name(item), last_autosome)]
            if len(bounds) == 2 and bounds[0] is not None and bounds[1] is not None:
                item_names += [name for name, number in numbers.items() if bounds[0] <= number <= bounds[1]]
            if set(item_names).isdisjoint(self.names):
                record_warning("unmatched_chromosome", f"`chr` {item} matches no SNP.")
            selected_names += item_names
        if set(selected_names).isdisjoint(self.names):
            raise GxgError(
                f"`chr` {','.join(requested)} matches no SNP. The chromosomes are "
                f"{', '.join(self.names[:40])}."
            )
        return self.get_mask(selected_names)


def _decode_chromosome_number(name: str, autosome_count: int | None) -> str:
    return build_number_aliases(autosome_count).get(name, name)


def _build_chromosomes(
    codes: NDArray[np.integer], names: list[str], autosome_count: int | None = None
) -> Chromosomes:
    """Return the chromosomes with numbers above `autosome_count` decoded. Equal names share a code."""
    names = [_decode_chromosome_number(name, autosome_count) for name in names]
    indices = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return Chromosomes(
        list(indices), np.array([indices[name] for name in names], np.int32)[codes], autosome_count
    )


def resolve_chromosomes(fileset: MergedFileset, autosome_count: int | None) -> Chromosomes:
    """Return the chromosome of each SNP, with the sex chromosomes identified.

    `autosome_count` is that of `autosome_num`, and is final. Without it, a ##chrSet line or else the human
    numbering applies. If that leaves no X, the males' calls are searched for one.
    """
    runs = fileset.variants["CHROM"].rle().struct.unnest()
    stored_names = runs["value"].unique(maintain_order=True)
    codes = np.repeat(
        runs["value"].cast(pl.Enum(stored_names)).to_physical().to_numpy(), runs["len"].cast(pl.Int64)
    )
    normalized = _build_chromosomes(codes, [normalize_chromosome_name(name) for name in stored_names])
    if autosome_count is not None:
        return _apply_autosome_count(normalized, autosome_count, f"`autosome_num` {autosome_count}")
    chromosomes, evidence = normalized, None
    if (declared_count := fileset.declared_autosome_count) is not None:
        chromosomes = _apply_autosome_count(
            normalized, declared_count, f"##chrSet with {declared_count} autosomes"
        )
    elif not {"23", "24", "25", "26"}.isdisjoint(normalized.names):
        evidence = _find_nonhuman_evidence(fileset, normalized)
        if not evidence:
            record_info(
                "Chromosome numbers: 23 is X, 24 Y, 25 XY and 26 MT, as in humans; `autosome_num` "
                "overrides this",
                autosome_count=HUMAN_AUTOSOME_COUNT,
            )
            chromosomes = _build_chromosomes(normalized.codes, normalized.names, HUMAN_AUTOSOME_COUNT)
    if "X" not in chromosomes.names and (detected := _detect_x(fileset, chromosomes)):
        return detected
    if evidence:
        record_info(f"Chromosome numbers: all are autosomes, since {evidence}; `autosome_num` overrides this")
    return chromosomes


def _get_max_number(chromosomes: Chromosomes) -> int:
    return max((int(name) for name in chromosomes.names if name.isdecimal()), default=0)


def _apply_autosome_count(chromosomes: Chromosomes, autosome_count: int, source: str) -> Chromosomes:
    if (max_number := _get_max_number(chromosomes)) > autosome_count + len(NON_AUTOSOME_NAMES):
        raise GxgError(f"There is a chromosome {max_number}, so {source} is too small.")
    record_detail(
        f"Chromosome numbers: {autosome_count + 1} is X, from {source}", autosome_count=autosome_count
    )
    return _build_chromosomes(chromosomes.codes, chromosomes.names, autosome_count)


def _detect_x(fileset: MergedFileset, chromosomes: Chromosomes) -> Chromosomes | None:
    """Return the chromosomes with X identified from the males' calls, or None if none is hemizygous."""
    names = [chromosomes.names[code] for code in find_hemizygous_chromosomes(fileset, chromosomes.codes)]
    names = [name for name in names if name not in (*NON_AUTOSOME_NAMES, UNKNOWN_CHROMOSOME)]
    if not names:
        return None
    if all(name.isdecimal() for name in names):
        x_number = min(map(int, names))
        if _follows_plink_numbering(fileset, chromosomes, x_number):
            record_info(
                f"Chromosome numbers: {x_number} is X, since the males are hemizygous on it; "
                "`autosome_num` overrides this",
                autosome_count=x_number - 1,
            )
            return _build_chromosomes(chromosomes.codes, chromosomes.names, x_number - 1)
    record_info(
        f"Chromosomes treated as X: {', '.join(names)}, since the males are hemizygous there; "
        "`autosome_num` overrides this",
        hemizygous_chromosomes=names,
    )
    return replace(chromosomes, hemizygous_names=tuple(names))


def _follows_plink_numbering(fileset: MergedFileset, chromosomes: Chromosomes, x_number: int) -> bool:
    """Return whether the numbers above `x_number` can be Y, XY, MT, PAR1 and PAR2, and not autosomes."""
    if x_number == 1 or _get_max_number(chromosomes) >= x_number + len(NON_AUTOSOME_NAMES):
        return False
    aliases = build_number_aliases(x_number - 1)
    haploid_numbers = [number for number, name in aliases.items() if name in EXCLUDED_CHROMOSOMES]
    return not any(
        _is_diploid(fileset, chromosomes, [number], fileset.is_in_every_fileset) for number in haploid_numbers
    )


def _is_diploid(
    fileset: MergedFileset, chromosomes: Chromosomes, names: list[str], sample_mask: NDArray[np.bool_]
) -> bool | None:
    return measure_heterozygosity(fileset, chromosomes.get_mask(names)).is_diploid(sample_mask)


def _find_nonhuman_evidence(fileset: MergedFileset, chromosomes: Chromosomes) -> str | None:
    positions, max_number = fileset.variants["POS"].to_numpy(), _get_max_number(chromosomes)
    if (
        max_number > HUMAN_AUTOSOME_COUNT + len(NON_AUTOSOME_NAMES)
        or (positions[chromosomes.get_mask(["27"])] > MAX_HUMAN_PAR1_POSITION).any()
        or (positions[chromosomes.get_mask(["28"]) & (positions > 0)] < MIN_HUMAN_PAR2_POSITION).any()
    ):
        return f"they reach {max_number}"
    if (positions[chromosomes.get_mask(["26"])] > MAX_HUMAN_MT_POSITION).any():
        return "26 is too long to be MT"
    sample_mask = fileset.is_in_every_fileset
    males = sample_mask & (fileset.sex == MALE)
    is_23_diploid = _is_diploid(fileset, chromosomes, ["23"], males)
    if is_23_diploid:
        return "males are heterozygous on 23"
    if _is_diploid(fileset, chromosomes, ["24"], males if males.any() else sample_mask):
        return "samples are heterozygous on 24"
    if "X" in chromosomes.names and is_23_diploid is None and "23" in chromosomes.names:
        return "X is named as well as 23"
    autosomes = [str(number) for number in range(1, HUMAN_AUTOSOME_COUNT + 1)]
    if (
        autosomes[-1] in chromosomes.names
        and _is_diploid(fileset, chromosomes, autosomes, sample_mask) is False
    ):
        return "the samples are inbred"
    return None
