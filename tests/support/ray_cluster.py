"""Runs a command on a two-node Ray cluster, whose worker is killed mid-trial and then replaced."""

import subprocess
import sys
from pathlib import Path

from processes import wait_until
from ray.cluster_utils import Cluster

out, command = Path(sys.argv[1]), sys.argv[2:]
small = {"object_store_memory": 100 << 20}
# The head takes no trials, so the first checkpoint is surely the worker's.
head = small | {"num_cpus": 0, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args=head)
worker = cluster.add_node(num_cpus=1, **small)
with subprocess.Popen([*command, "--ray-address", cluster.address]) as experiment:
    wait_until(lambda: list(out.glob("checkpoints/*.safetensors")), 200)
    cluster.remove_node(worker, allow_graceful=False)
    assert experiment.poll() is None
    cluster.add_node(num_cpus=1, wait=False, **small)
sys.exit(experiment.returncode)
