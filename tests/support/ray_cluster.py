"""Runs a command against a two-node Ray cluster, and kills the worker node in the middle of it."""

import subprocess
import sys
from pathlib import Path

import ray
from processes import wait_until
from ray.cluster_utils import Cluster

out, command = Path(sys.argv[1]), sys.argv[2:]
small = {"num_cpus": 1, "object_store_memory": 100 << 20}
cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
worker = cluster.add_node(**small)
with subprocess.Popen([*command, "--ray-address", cluster.address]) as experiment:
    # Two checkpoints and no result: each node is part of the way through a trial.
    wait_until(lambda: len(list(out.glob("checkpoints/*.safetensors"))) == 2, 200)
    assert not list(out.glob("trials/*.json"))
    cluster.remove_node(worker, allow_graceful=False)
ray.init(cluster.address)
assert [node["Alive"] for node in ray.nodes()].count(False) == 1
sys.exit(experiment.returncode)
