"""The CPUs and memory that Slurm, PBS, SGE or LSF grant a job on this node, from its environment."""

import os
import re

UNIT_BYTES = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def get_cpu_limit() -> int | None:
    """Return the least CPU count that any scheduler states, or None."""
    counts = [
        _get_slurm_cpu_count(),
        _get_integer("NCPUS") if "PBS_JOBID" in os.environ else 0,  # PBS Professional, OpenPBS.
        _get_integer("PBS_NUM_PPN"),  # Torque.
        _get_integer("NSLOTS"),  # Grid Engine.
        _get_lsf_cpu_count(),
    ]
    return min(filter(None, counts), default=None)


def get_memory_limit() -> int | None:
    """Return the least memory, in bytes, that any scheduler states, or None."""
    slurm_mib = _get_integer("SLURM_MEM_PER_NODE") or (
        _get_integer("SLURM_MEM_PER_CPU") * _get_slurm_cpu_count()
    )
    lsf_bytes = os.environ.get("LSB_CG_MEMLIMIT", "")
    limits = [
        slurm_mib * UNIT_BYTES["M"],
        _get_byte_count("PBS_RESC_MEM"),
        _get_byte_count("SGE_HGR_m_mem_free") * (_get_integer("NSLOTS") or 1),
        int(lsf_bytes, 16) if re.fullmatch(r"0x[0-9a-fA-F]+", lsf_bytes) else 0,
    ]
    return min(filter(None, limits), default=None)


def _get_slurm_cpu_count() -> int:
    return _get_integer("SLURM_CPUS_PER_TASK") or _get_integer("SLURM_CPUS_ON_NODE")


def _get_lsf_cpu_count() -> int:
    """Return the slots on the job's first host, which runs its script; LSB_MCPU_HOSTS is "host count ..."."""
    first_host = re.match(r"\s*\S+\s+(\d+)", os.environ.get("LSB_MCPU_HOSTS", ""))
    return int(first_host[1]) if first_host else _get_integer("LSB_DJOB_NUMPROC")


def _get_integer(variable: str) -> int:
    """Return the variable's value, or 0 if it is unset or not an integer."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _get_byte_count(variable: str) -> int:
    """Return a size such as 4096, 4gb or 1.500G in bytes, or 0 if the variable holds none."""
    size = re.fullmatch(r"(\d+(?:\.\d*)?)([KMGT]?)B?", os.environ.get(variable, "").upper())
    return int(float(size[1]) * UNIT_BYTES[size[2]]) if size else 0
