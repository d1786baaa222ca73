"""Input files in a temporary directory, and the cohorts that are loaded from them."""

from pathlib import Path

import numpy as np
import pytest

from gxg_cli.config.cohort import CohortConfig
from gxg_cli.errors import GxgError
from gxg_cli.loading.cohort_loader import CohortLoader, load_genotypes
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import RunSummary, collect_summary

BED_CODES = {2: 0b00, -9: 0b01, 1: 0b10, 0: 0b11}
SAMPLE_COUNT = 41


def make_sample_ids(sample_count):
    return [(f"f{index // 2}", f"s{index}") for index in range(sample_count)]


class InputFixture:
    """A directory with the default fileset `d`. `summary` is that of the latest load."""

    sample_count = SAMPLE_COUNT

    def __init__(self, directory):
        self.directory = directory
        self.rng = np.random.default_rng(1)
        self.sample_ids = make_sample_ids(SAMPLE_COUNT)
        self.trait = self.rng.normal(size=SAMPLE_COUNT).round(3)
        self.calls = self.draw_calls(12)
        self.summary = RunSummary()
        self.write_fileset()

    @property
    def log(self):
        return self.summary.render_log()

    def draw_calls(self, variant_count, sample_count=SAMPLE_COUNT, missing_rate=0.05):
        frequencies = self.rng.uniform(0.2, 0.8, (variant_count, 1))
        calls = self.rng.binomial(2, frequencies, (variant_count, sample_count))
        return np.where(self.rng.random(calls.shape) < missing_rate, -9, calls).astype(np.int8)

    def write_file(self, name, content):
        path = self.directory / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def write_fileset(
        self, name="d", calls=None, ids=None, sex=None, trait=None, chrom=None, pos=None, variant_ids=None
    ):
        """Write a .bed without pgenlib, whose calls count column 5 (allele A) of the .bim."""
        calls = self.calls if calls is None else np.asarray(calls)
        variant_count, sample_count = calls.shape
        sex = [0] * sample_count if sex is None else sex
        trait = np.resize(self.trait, sample_count) if trait is None else trait
        rows = zip(ids or make_sample_ids(sample_count), sex, trait, strict=True)
        self.write_file(f"{name}.fam", "".join(f"{fid} {iid} 0 0 {s} {y}\n" for (fid, iid), s, y in rows))
        rows = zip(
            chrom or [1] * variant_count,
            variant_ids or [f"rs{index}" for index in range(variant_count)],
            pos or range(100, 100 * variant_count + 1, 100),
            strict=True,
        )
        self.write_file(f"{name}.bim", "".join("{}\t{}\t0\t{}\tA\tG\n".format(*row) for row in rows))
        codes = np.zeros((variant_count, -(-sample_count // 4) * 4), np.uint8)
        for call, code in BED_CODES.items():
            codes[:, :sample_count][calls == call] = code
        packed = codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
        self.write_file(f"{name}.bed", b"\x6c\x1b\x01" + packed.tobytes())
        return str(self.directory / name)

    def write_table(self, name="table.txt", ids=None, **columns):
        rows = zip(ids or self.sample_ids, *columns.values(), strict=True)
        lines = [["FID", "IID", *columns], *([*sample, *map(str, values)] for sample, *values in rows)]
        return self.write_file(name, "".join("\t".join(line) + "\n" for line in lines))

    def make_config(self, **options):
        has_genotypes = options.keys() & {"pfile", "vcf", "bgen"}
        default = {} if has_genotypes else {"bfile": (str(self.directory / "d"),)}
        for name in ("keep", "remove", "extract", "exclude", "condition_list"):
            if isinstance(options.get(name), Path):
                options[name] = (options[name],)
        return CohortConfig(**default | options)

    def open_loader(self, thread_count=1, **options):
        return CohortLoader(self.make_config(**options), Resources(thread_count))

    def load_cohort(self, thread_count=1, **options):
        with collect_summary(silent=True) as self.summary:
            loader = self.open_loader(thread_count, **options)
            return loader.load_cohort(loader.trait_names[0])

    def load_genotypes(self, thread_count=1, **options):
        with collect_summary(silent=True) as self.summary:
            return load_genotypes(self.make_config(**options), Resources(thread_count))

    def get_error_message(self, **options):
        with pytest.raises(GxgError) as error_info:
            self.load_cohort(**options)
        return str(error_info.value)

    @staticmethod
    def orient_to_minor_allele(calls):
        is_flipped = (calls == 2).sum(axis=1) > (calls == 0).sum(axis=1)
        return np.where(is_flipped[:, None] & (calls >= 0), 2 - calls, calls)

    @staticmethod
    def read_calls(cohort):
        return cohort.genotypes.read_hard_calls(np.arange(len(cohort.variants)))
