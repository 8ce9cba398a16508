"""Stand-ins for the reader's own files, which a page asks for with <!-- given: NAME NAME -->."""

import shutil

import numpy as np
import onnx

from railloop.policies.steering.target import SteeringTarget
from railloop.tools.bench.inputs import MAKERS
from railloop.tools.bench.networks import random_network


def made_as(kind, size):
    return lambda path: MAKERS[kind](path.with_name("made"), size)[0].rename(path)


def network(*widths):
    return lambda path: onnx.save(random_network(widths, "relu"), path)


GIVEN = {
    "actor.onnx": network(20, 16, 2),
    "norm.npz": lambda path: np.savez(path, mean=np.zeros(5), var=np.ones(5)),
    "dqn.onnx": network(9, 16, 5),
    "tuned.onnx": lambda path: shutil.copy(SteeringTarget().network_path("steering-scale"), path),
    "centred.csv": made_as("SCANS", 1),
    "shifted.csv": made_as("SCANS", 1),
    "twist.csv": made_as("TWIST", 2000),
    "mine.yaml": lambda path: path.write_text("vehicle: {body_mass_kg: 95}\n"),
}
