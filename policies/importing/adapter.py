"""Converts between a loop's signals and a network's. It goes into the graph, so every engine runs it."""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate
from math import inf
from typing import Any

import numpy as np
import onnx

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.policies.graph import Graph
from railloop.policies.importing.builder import Builder, Tensor
from railloop.policies.importing.network import SourceNetwork, cpu_session
from railloop.policies.importing.normaliser import Normaliser, found_normaliser, given_normaliser
from railloop.policies.importing.options import (
    LAST_ACTION,
    ImportOptions,
    bounds,
    numbers,
    stacking,
    taken,
    terms,
)
from railloop.policies.policy import Signals


class Adapter:
    """The steps around an imported network. A frame is one step's inputs, in the trainer's order."""

    def __init__(self, graph: Graph, signals: Signals, options: ImportOptions) -> None:
        self.signals, self.options = signals, options
        self._read_frame()
        self.network = SourceNetwork(graph, options, len(self.stack))
        self._require_size()
        self._follow_time_axis()
        self.given = given_normaliser(options, (len(self.places), len(self.stack)))
        with np.errstate(all="ignore"):
            self.found = found_normaliser(self.network)
        twice = self.given and self.found and self.given.mean.any() and self.found.mean.any()
        if twice and not options.normalise_twice:
            raise InputError(
                f"{graph.path} normalises its inputs itself. Leave out your normaliser, "
                "or add --normalise-twice if training really applied both."
            )
        self._read_action()
        self._find_typical_inputs()

    def _read_frame(self) -> None:
        inputs, actions = self.signals.inputs, len(self.signals.outputs)
        order = self.options.input_order or ",".join(inputs)
        self.places: list[int] = []  # among the loop's inputs, which the last action follows
        units, sizes = list[float](), []
        for term in terms("--input-order", order, (*inputs, LAST_ACTION)):
            before = len(units)
            for name, unit in zip(term.names, term.units, strict=True):
                self.places += (
                    range(len(inputs), len(inputs) + actions) if name == LAST_ACTION else [inputs.index(name)]
                )
                units += [unit] * (len(self.places) - len(units))
            sizes.append(len(units) - before)
        if len(set(self.places)) < len(self.places):
            raise InputError(f"--input-order {order}: an input is named twice. Is another one meant?")
        self.units = np.array(units)
        self.stack = stacking(self.options, sizes)
        self.feeds_back = max(self.places) >= len(inputs)

    def _require_size(self) -> None:
        size, frame = self.network.observation.size, len(self.places)
        if size != len(self.stack):
            steps = f"If it stacks past inputs, give --history {size // frame}. " if size % frame == 0 else ""
            raise InputError(
                f"{self.network.path} takes {size} values, and would be given {len(self.stack)}. {steps}"
                "List what it takes in one step with --input-order (and any stacking with --history), from: "
                f"{', '.join(self.signals.inputs)}, {LAST_ACTION}."
            )

    def _follow_time_axis(self) -> None:
        """If the input has a time axis, its shape fixes the order, apart from which end is newest."""
        options, frame = self.options, len(self.places)
        axes = [size for size in self.network.observation.shape if size > 1]
        if options.history == frame or sorted(axes) != sorted([options.history, frame]):
            return
        prefix = "terms-" if axes[-1] == options.history else ""
        if options.history_order not in (f"{prefix}oldest-first", f"{prefix}newest-first"):
            raise InputError(
                f"{self.network.path} takes {axes[0]} by {axes[1]} values, with time "
                f"{'last' if prefix else 'first'}. "
                f"Give --history-order {prefix}oldest-first or {prefix}newest-first."
            )
        self.stack = stacking(options, [1] * frame)

    def _read_action(self) -> None:
        options, outputs = self.options, self.signals.outputs
        width = self.network.values[self.network.action].size
        self.take = taken(self.network.path, options.take, width, len(outputs))
        given = terms("--output-order", options.output_order, outputs)
        self.output_names = [name for term in given for name in term.names]
        if sorted(self.output_names) != sorted(outputs):
            raise InputError(f"--output-order must name each of these once: {', '.join(outputs)}.")
        self.sorting = [self.output_names.index(name) for name in outputs]
        units = np.array([unit for term in given for unit in term.units])
        self.clip = bounds("--action-clip", options.action_clip)
        self.gains = units * numbers("--action-scale", options.action_scale, 1, [len(outputs)])
        self.offsets = units * numbers("--action-offset", options.action_offset, 0, [len(outputs)])
        if not self.gains.all():
            raise InputError(f"--action-scale {options.action_scale}: a scale cannot be zero.")
        self.output_scales = np.abs(self.gains)[self.sorting]

    def _find_typical_inputs(self) -> None:
        """Undo the normalisers, so that checks use inputs on which the network does not saturate."""
        columns = [place for _, place in self.stack]
        centre, spread = np.zeros(len(columns)), np.ones(len(columns))
        for each in filter(None, (self.found, self.given)):
            mean, std = (
                part if part.size in (1, len(columns)) else part[columns] for part in (each.mean, each.std)
            )
            centre, spread = mean + std * centre, std * spread
        count = len(self.signals.inputs)
        self.centres, self.input_scales = np.zeros(count), np.ones(count)
        for at, column in enumerate(columns):
            size = abs(spread[at] * self.units[column])
            if (place := self.places[column]) < count and 1e-20 < size < 1e20 and np.isfinite(centre[at]):
                self.centres[place] = centre[at] * self.units[column]
                self.input_scales[place] = 2 ** np.round(np.log2(size))  # so dividing by it rounds nothing

    def _normalisers(self) -> tuple[Normaliser | None, Normaliser | None]:
        """Return the one for each frame, and the one for the stacked history."""
        return (None, self.given) if self.given and self.given.size > len(self.places) else (self.given, None)

    def _state_sizes(self) -> list[int]:
        """The last action, past frames, whether a step has been taken, then the network's own."""
        return [
            len(self.take) * self.feeds_back,
            (self.options.history - 1) * len(self.places),
            int(self.options.history_start == "repeat"),
            *(self.network.inputs[name].size for name in self.network.state),
        ]

    @property
    def state_size(self) -> int:
        return sum(self._state_sizes())

    def build_model(self, opset: int) -> onnx.ModelProto:
        op, network, count = Builder(opset), self.network, len(self.signals.inputs)
        first = Tensor("railloop/inputs", (1, count + self.state_size))
        edges = list(accumulate(self._state_sizes(), initial=count))
        _, past, started, *own = map(range, edges, edges[1:])
        each_frame, whole = self._normalisers()
        scales = np.append(self.input_scales, np.ones(len(self.take)))[self.places]
        frame = first if self.places == list(range(first.shape[1])) else op.pick(first, self.places)
        observation = frame = _normalise(op, _affine(op, frame, scales / self.units), each_frame)
        history_state = []
        if past:
            size, earlier = len(self.places), op.pick(first, past)
            if started:
                fresh = op("Sub", 1.0, op.pick(first, started))
                earlier = op("Add", earlier, op("Mul", op.join([frame] * (len(past) // size)), fresh))
            frames = op.join([frame, earlier])  # by age
            observation = op.pick(frames, [age * size + place for age, place in self.stack])
            history_state = [op.pick(frames, range(len(past))), *([op("Max", fresh, 1.0)] if started else [])]
        feeds = {name: op.pick(first, places) for name, places in zip(network.state, own, strict=True)}
        feeds[network.observation.name] = _normalise(op, observation, whole)
        action, *state = op.run(network, feeds, [network.action, *network.state.values()])
        if len(self.take) != network.values[network.action].size:
            action = op.pick(action, self.take)
        action = op("Tanh", action) if self.options.action_tanh else action
        clipped = _clip(op, action, self.clip)
        command = _affine(op, clipped, np.sign(self.gains), self.offsets / np.abs(self.gains))
        command = command if self.sorting == sorted(self.sorting) else op.pick(command, self.sorting)
        last = op.join([command, *[action] * self.feeds_back, *history_state, *state])
        return op.model(first, Tensor(last.name, (1, len(self.take) + self.state_size)), network.model)

    def original_answers(self, original: onnx.ModelProto, rows: Floats) -> Iterator[Floats]:
        """Compute in numpy, around the original network, what `build_model` writes as a graph."""
        network, options = self.network, self.options
        session, (each_frame, whole) = cpu_session(network.path, original), self._normalisers()
        feeds = {name: np.zeros(value.shape, value.dtype) for name, value in network.exported_inputs.items()}
        frames: deque[Any] = deque(maxlen=options.history)
        action = np.zeros(len(self.take))
        for row in rows:
            frame = np.float32(np.append(row, action)[self.places]) * np.float32(1 / self.units)
            frame = _normalised(frame, each_frame)
            if not frames:
                frames.extend([frame * (options.history_start == "repeat")] * options.history)
            frames.appendleft(frame)
            observation = _normalised(np.array([frames[age][place] for age, place in self.stack]), whole)
            feeds[network.observation.name].reshape(network.batch, -1)[:] = observation
            answer, *state = session.run([network.action, *network.state.values()], feeds)
            for name, value in zip(network.state, state, strict=True):
                feeds[name] = value.reshape(feeds[name].shape)
            action = answer.ravel()[self.take].astype(np.float64)
            action = np.tanh(action) if options.action_tanh else action
            yield (np.clip(action, *self.clip) * self.gains + self.offsets)[self.sorting]


def _affine(op: Builder, x: Tensor, gain: Any, offset: Any = 0.0) -> Tensor:
    x = op("Mul", x, gain[None]) if np.any(gain != 1) else x
    return op("Add", x, offset[None]) if np.any(offset) else x


def _clip(op: Builder, x: Tensor, limits: tuple[float, float]) -> Tensor:
    return x if limits == (-inf, inf) else op("Clip", x, *limits)


def _normalise(op: Builder, x: Tensor, by: Normaliser | None) -> Tensor:
    return _clip(op, op("Div", op("Sub", x, by.mean[None]), by.std[None]), by.clip) if by else x


def _normalised(x: Any, by: Normaliser | None) -> Any:
    return np.clip((x - by.mean.astype(np.float32)) / by.std.astype(np.float32), *by.clip) if by else x
