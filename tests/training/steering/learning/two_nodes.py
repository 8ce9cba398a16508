"""Trains and evaluates on a Ray cluster of two nodes. Its test runs it in a network namespace."""

import os
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import patch

from railloop.training.cluster import connect


@contextmanager
def confined():
    """Any Ray node started inside listens on loopback only, and contacts nothing else.

    Ray has no option for two of these, so constraints.txt pins its version and a test traces its sockets.
    """
    # Without cluster mode Ray takes loopback as its address, and does not look for a route to 8.8.8.8.
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings | {"OMP_NUM_THREADS": "1"}),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and statistics off, this server asks three clouds' metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
        # Detecting a TPU asks Google's.
        patch("ray._private.accelerators.get_all_accelerator_resource_names", set),
    ):
        yield


def output(*arguments):
    return subprocess.run([sys.argv[1], *arguments], check=True, stdout=subprocess.PIPE).stdout


if __name__ == "__main__":
    with confined():
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        cluster.add_node(num_cpus=1, include_dashboard=False)
        cluster.add_node(num_cpus=1)
    # The commands below run as a user's do, with no patch.
    tuning = "--actors 2 --steps 12000 --tune steps_per_update=100 --tune evaluation_seeds=1"
    output("train", "steering", "--from", "steering-scale", "--ray", cluster.address, *tuning.split())
    with connect(cluster.address) as kind:
        # Where an actor lands is Ray's choice in the end, and depends on timing. Both nodes must be on offer.
        assert len(set(kind.cores())) == 2
        assert len(ray._private.state.actors()) == 3  # one is the evaluator
    evaluate = "evaluate", "steering-scale", "--policy", "steering.onnx", "--episodes", "2"
    assert output(*evaluate, "--ray", cluster.address) == output(*evaluate)
    cluster.shutdown()
