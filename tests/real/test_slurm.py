"""The shipped job scripts on a one-node Slurm. Needs root, and Debian's slurmctld, slurmd, slurm-client and munge."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from polar_async.results.run import read_run
from tests.support import records, write

ROOT = Path(__file__).parents[2]


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, [path.read_text() for path in Path("out").glob("*.out")]
        time.sleep(0.1)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture
def slurm(monkeypatch):
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)
        (home / "key").write_bytes(os.urandom(64))
        (home / "key").chmod(0o600)
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        settings = f"""ClusterName=test SlurmctldHost={socket.gethostname().partition(".")[0]}(127.0.0.1) SlurmUser=root
            ProctrackType=proctrack/linuxproc TaskPlugin=task/none SelectType=select/cons_tres ReturnToService=2
            SlurmdParameters=config_overrides CommunicationParameters=NoInAddrAny,NoCtldInAddrAny MpiDefault=none
            AuthInfo=socket={home}/socket,cred_expire=5 StateSaveLocation={home}/state SlurmdSpoolDir={home}/spool
            SlurmctldPidFile={home}/ctld.pid SlurmdPidFile={home}/d.pid SchedulerParameters=sched_interval=1""".split()
        settings += ["NodeName=localhost NodeAddr=127.0.0.1 CPUs=2", "PartitionName=mine Nodes=localhost"]
        (home / "slurm.conf").write_text("\n".join(settings) + "\n")
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        files = ("key-file", "socket", "pid-file", "seed-file")
        munged = "munged -F --force " + " ".join(f"--{name}={home}/{name.removesuffix('-file')}" for name in files)
        for command in (munged, "slurmctld -D", "slurmd -D -N localhost"):
            daemon = stack.enter_context(subprocess.Popen(command.split(), stderr=subprocess.DEVNULL))
            stack.callback(daemon.terminate)
            wait_for((home / "socket").exists)
        stack.callback(output, "scancel", "--me")
        wait_for(lambda: "idle" in output("sinfo"))
        yield


def test_an_array_survives_a_requeue_and_merges(slurm):
    write(records(80, turns=3))
    write(b'dataset = "data.json"\nmax_workers = 2\n', "config.toml")
    settings = {"MODEL": "model", "SHARDS": "2", "OUT": "out", "CONFIG": "config.toml", "SKIP_DOWNLOAD": "1"}
    settings |= {"SERVE": f"{sys.executable} -m tests.real.stand_in", "PYTHONPATH": str(ROOT)}
    settings["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([ROOT / "configs/slurm/submit.sh", "-p", "mine"], env=os.environ | settings, check=True)

    # The last task has the array's own job id. It is told that its time is nearly up, and requeues itself alone.
    log = Path("out/shard-2/log.jsonl")
    wait_for(lambda: log.exists() and b'"result"' in log.read_bytes())
    subprocess.run(["scancel", "--batch", "--signal=USR1", "1_2"], check=True)
    wait_for(lambda: not output("squeue", "--noheader"))

    assert log.read_bytes().count(b'"type":"run"') == 2
    assert Path("out/shard-1/log.jsonl").read_bytes().count(b'"type":"run"') == 1
    assert len(read_run(Path("out/merged")).models["model"]) == 80
    assert 240 <= len(Path("served.txt").read_text().split()) <= 240 + 2
