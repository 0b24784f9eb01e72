"""A cluster whose members each have a network namespace, as if on machines of their own."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pandas as pd
import pytest
from distributed import Security
from support import mixed_table, read_parquet

import balanceflow as bf

pytestmark = pytest.mark.xdist_group("cluster")

# These addresses exist only on the bridge that the test makes, which leads nowhere else.
SCHEDULER, CLIENT, *WORKERS = (f"10.77.0.{number}" for number in range(1, 5))
ADDRESS = f"tls://{SCHEDULER}:8786"
NEW_NETWORK = ["unshare", "--user", "--map-root-user", "--net"]
DASK_ALONE = (
    "import sys; sys.modules['balanceflow'] = None; import dask.__main__; dask.__main__.main()"
)
RUN = f"""
import balanceflow, distributed, json, sys
balanceflow.run(sys.argv[1], dask="{ADDRESS}", locked=True)
with distributed.Client("{ADDRESS}") as client:
    print(json.dumps(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)))
"""


@pytest.fixture
def start():
    """Starts a process that ends with the test, and waits until it has printed `ready`."""
    with ExitStack() as stack:

        def start(command, ready, **options):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            process = stack.enter_context(subprocess.Popen(command, **pipes, **options))
            stack.callback(process.kill)
            said = []
            for line in process.stdout:
                if ready in line:
                    return process
                said.append(line)
            pytest.fail("".join(said))

        yield start


@pytest.fixture
def hosts(start):
    """For each address, the words that run a command in its namespace."""
    trial = [*NEW_NETWORK, "ip", "link", "add", "hub", "type", "bridge"]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this machine cannot make network namespaces")

    def namespace(command):
        pid = start([*command, "sh", "-c", "echo made; exec sleep 600"], "made").pid
        return pid, ["nsenter", f"--target={pid}", "--user", "--net", "--preserve-credentials"]

    def ip(inside, *lines):
        subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(lines).encode(), check=True)

    _, switch = namespace(NEW_NETWORK)
    ip(switch, "link add hub up type bridge")
    hosts = {}
    for number, host in enumerate([SCHEDULER, CLIENT, *WORKERS]):
        pid, hosts[host] = namespace([*switch, "unshare", "--net"])
        ip(switch, f"link add port{number} up master hub type veth peer name eth0 netns {pid}")
        ip(hosts[host], f"address add {host}/24 dev eth0", "link set eth0 up", "link set lo up")
    return hosts


def tls_settings(folder):
    keys, pem = Security.temporary(), folder / "cluster.pem"
    pem.write_text(keys.tls_client_key + keys.tls_client_cert)
    names = ["CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT"]
    return {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(pem) for name in names}


def test_a_recipe_runs_across_hosts_with_tls(project, hosts, start):
    steps = ["impute", "smote", "tomek", {"export": "out.parquet"}]
    for part, rows in mixed_table().groupby(lambda row: row // 25):
        rows.to_parquet(project.folder / f"in-{part}.parquet", index=False)
    recipe = project.write({"path": "in-*.parquet"}, steps)
    expected = bf.run(recipe).train
    env = {
        **os.environ,
        **tls_settings(project.folder),
        "DASK_TEMPORARY_DIRECTORY": str(project.folder),
        # Tasks then stay where they are sent, and each worker holds a shard.
        "DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": "False",
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        "DASK_BALANCEFLOW__BLOCK_SIZE": "6kB",
        "DASK_BALANCEFLOW__SHARD_SIZE": "8kB",
    }
    own = ["--protocol", "tls", "--no-dashboard", "--host"]
    scheduler = [sys.executable, "-c", DASK_ALONE, "scheduler", *own, SCHEDULER]
    start([*hosts[SCHEDULER], *scheduler], ADDRESS, env=env)
    for host in WORKERS:
        worker = [sys.executable, "-m", "dask", "worker", ADDRESS, "--no-nanny", *own, host]
        start([*hosts[host], *worker], "Registered to", env=env)
    run = [*hosts[CLIENT], sys.executable, "-c", RUN, recipe]
    transfers = json.loads(subprocess.check_output(run, env=env, timeout=300))
    assert sorted(urlsplit(worker).hostname for worker in transfers) == WORKERS
    assert any(transfers.values()), "no rows went from one worker to the other"
    assert (project.folder / "out.parquet").is_dir()
    pd.testing.assert_frame_equal(read_parquet(project.folder / "out.parquet"), expected)
