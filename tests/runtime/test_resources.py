import logging
import os
import re
import resource

import pytest

from gxg_cli.runtime import progress, resources
from gxg_cli.runtime.resources import MIB, Resources, detect_resources

NODE_MIB = 1 << 18


@pytest.fixture
def detect_node_resources(tmp_path, monkeypatch):
    """64 CPUs, 256 GiB, no scheduler and no /proc, until files are added."""
    for name in [name for name in os.environ if re.match("SLURM_|PBS_|SGE_|LSB_|NSLOTS", name)]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": MIB, "SC_PHYS_PAGES": NODE_MIB}.get)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    monkeypatch.setattr(resources, "PROC_SELF_PATH", tmp_path)

    def detect_limits(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.format(tmp_path))
        detected = detect_resources(None, None)
        return detected.thread_count, detected.memory_bytes // MIB

    return detect_limits


@pytest.mark.parametrize(
    "variables, expected",
    [
        ({}, (64, NODE_MIB)),
        ({"CPUS_PER_TASK": "4", "CPUS_ON_NODE": "8", "MEM_PER_NODE": "3000"}, (4, 3000)),
        ({"CPUS_PER_TASK": "4", "MEM_PER_CPU": "500"}, (4, 2000)),
        ({"CPUS_ON_NODE": "1", "MEM_PER_CPU": "500"}, (1, 500)),
        ({"CPUS_PER_TASK": "128", "MEM_PER_NODE": "0"}, (64, NODE_MIB)),
    ],
)
def test_slurm(detect_node_resources, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert detect_node_resources({}) == expected
    assert detect_resources(3, 7) == Resources(3, 7 * MIB)


@pytest.mark.parametrize(
    "variables, expected",
    [
        ({"PBS_JOBID": "7.server", "NCPUS": "6"}, (6, NODE_MIB)),
        ({"NCPUS": "6"}, (64, NODE_MIB)),
        ({"PBS_NUM_PPN": "4", "PBS_NP": "16", "PBS_RESC_MEM": "2147483648"}, (4, 2048)),
        ({"NSLOTS": "3", "SGE_HGR_m_mem_free": "1.500G"}, (3, 4608)),
        ({"LSB_DJOB_NUMPROC": "8", "LSB_CG_MEMLIMIT": "0x80000000"}, (8, 2048)),
        ({"LSB_DJOB_NUMPROC": "8", "LSB_MCPU_HOSTS": "node1 5 node2 3 "}, (5, NODE_MIB)),
        ({"NSLOTS": "", "PBS_RESC_MEM": "unlimited"}, (64, NODE_MIB)),
    ],
)
def test_pbs_sge_and_lsf(detect_node_resources, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert detect_node_resources({}) == expected


@pytest.mark.parametrize(
    "limit_id, expected", [(resource.RLIMIT_AS, (17, 2584)), (resource.RLIMIT_RSS, (64, 4000))]
)
def test_process_limits(detect_node_resources, monkeypatch, limit_id, expected):
    limits = {limit_id: 4000 * MIB}
    monkeypatch.setattr(resource, "getrlimit", lambda key: (limits.get(key, resource.RLIM_INFINITY),) * 2)
    assert detect_node_resources({}) == expected


def test_cgroup_2_with_the_limit_above_the_task(detect_node_resources):
    files = {
        "cgroup": "0::/job/step\n",
        "mountinfo": "30 1 0:26 / {}/v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
        "v2/job/step/memory.max": "max\n",
        "v2/job/step/cpu.max": "max 100000\n",
        "v2/job/memory.max": f"{1500 * MIB}\n",
        "v2/job/cpu.max": "250000 100000\n",
    }
    assert detect_node_resources(files) == (3, 1500)


def test_cgroup_1_in_a_container(detect_node_resources):
    files = {
        "cgroup": "5:cpuset:/other\n4:memory:/docker/a\n2:cpu,cpuacct:/docker/a/b\n0::/\n",
        "mountinfo": "1 0 0:1 /docker/a {0}/memory ro - cgroup cgroup rw,memory\n"
        "2 0 0:2 /docker/a {0}/cpu ro - cgroup cgroup rw,cpu,cpuacct\n",
        "memory/memory.limit_in_bytes": f"{900 * MIB}\n",
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "cpu/b/cpu.cfs_quota_us": "200000\n",
        "cpu/b/cpu.cfs_period_us": "100000\n",
    }
    assert detect_node_resources(files) == (2, 900)
    assert detect_node_resources({"memory/memory.limit_in_bytes": "9223372036854771712\n"}) == (2, NODE_MIB)


def test_progress_estimate_excludes_first_task(monkeypatch, caplog):
    clock = [0.0]

    def iter_tasks():
        for seconds in [100] + [1] * 9:
            clock[0] += seconds
            yield

    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with caplog.at_level(logging.INFO, "gxg"):
        assert len(list(progress.track_progress(iter_tasks(), [5] * 10, "Pairs", "pairs"))) == 10
    assert caplog.messages == ["Pairs: 40% of 50 pairs, about 00:06 left"]
