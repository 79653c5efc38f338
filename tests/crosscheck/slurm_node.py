"""A real one-node Slurm on loopback, which lives in a scratch folder."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from launchers import SEARCH_PATH, await_true, launch, mpi_environment


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


class Slurm:
    """Its node claims the cores and GPUs that the examples ask for. Nobody opens those GPUs."""

    def __init__(self, folder):
        self.folder = folder
        self.daemons = []
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}
        host, user = socket.gethostname().split(".")[0], getpass.getuser()
        controller_port, node_port = free_ports(2)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={controller_port}
            SlurmdPort={node_port}
            SlurmUser={user}
            SlurmdUser={user}
            AuthInfo=socket={folder}/munge.socket
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            SlurmdParameters=config_overrides
            GresTypes=gpu
            MailProg=/bin/true
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            NodeName={host} NodeAddr=127.0.0.1 CPUs=32 Gres=gpu:4
            PartitionName=all Nodes={host} Default=YES
            """)
        (folder / "gres.conf").write_text(
            "".join(f"Name=gpu File=/dev/{name}\n" for name in ("null", "zero", "full", "random"))
        )

    def start_daemon(self, *command):
        with open(self.folder / f"{command[0]}.log", "w") as log:
            environment = mpi_environment(**self.variables)
            self.daemons.append(subprocess.Popen(command, stdout=log, stderr=log, env=environment))

    def logs(self):
        return "\n".join(path.read_text()[-3000:] for path in self.folder.glob("*.log"))

    def start(self):
        folder = self.folder
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.start_daemon("munged", "-F", "-f", f"--socket={folder}/munge.socket", *files)
        await_true((folder / "munge.socket").exists, self.logs)
        self.start_daemon("slurmctld", "-D")
        self.start_daemon("slurmd", "-D")
        await_true(
            lambda: self.run("sinfo", "-h", "-o%t", check=False).stdout.strip() == "idle", self.logs, 60
        )

    def stop(self):
        try:
            if len(self.daemons) == 3 and all(daemon.poll() is None for daemon in self.daemons):
                self.run("scancel", "--partition=all", check=False)
                await_true(lambda: not self.run("squeue", "-h").stdout, self.logs, 60)
        finally:
            for daemon in reversed(self.daemons):
                daemon.terminate()
                try:
                    daemon.wait(10)
                except subprocess.TimeoutExpired:
                    daemon.kill()

    def run(self, *command, check=True):
        done = launch(*command, folder=self.folder, **self.variables)
        assert done.returncode == 0 or not check, done.stderr + self.logs()
        return done

    def submit(self, *arguments):
        """Takes sbatch's arguments, and returns the job's ID."""
        return self.run("sbatch", "--parsable", *arguments).stdout.strip()

    def is_active(self, job):
        return bool(self.run("squeue", "-h", f"--jobs={job}").stdout)

    def wait(self, job):
        """Returns the state in which the job ended, or each task of an array."""
        await_true(lambda: not self.is_active(job), self.logs)
        return self.run("squeue", "-h", "--states=all", "--array", f"--jobs={job}", "-o%T").stdout.split()

    def outputs(self, job):
        return [path.read_text() for path in sorted(self.folder.glob(f"slurm-{job}[._]*"))]


@contextlib.contextmanager
def running_slurm():
    for name in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(name, path=SEARCH_PATH):
            pytest.skip(f"{name} is not installed")
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        slurm = Slurm(Path(folder))
        try:
            slurm.start()
            yield slurm
        finally:
            slurm.stop()
