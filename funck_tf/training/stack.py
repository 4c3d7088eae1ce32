"""Train a stack of models, each on its own schedule."""

import json
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from funck_tf.data.batches import Batch, BatchPlan
from funck_tf.layers.noise import Noise
from funck_tf.models import InvariantModel
from funck_tf.training.schedule import Progress
from funck_tf.training.stack_program import StackProgram, State

MOST_PROGRAMS_KEPT = 16

_programs: dict[Hashable, StackProgram] = {}
_programs_lock = threading.Lock()


def is_stackable(model: InvariantModel) -> bool:
    """A user's own body may hold state, such as dropout's seed, that a stack can't carry."""
    return not model.has_own_body and len(model.non_trainable_variables) == 1


def shape_of(model: InvariantModel) -> Hashable:
    """What models must share to run the same program: all but weights, seed and fitted values."""
    settings = {
        name: value
        for name, value in model.describe().items()
        if name not in ("alpha", "beta", "seed") and not name.endswith("_weight")
    }
    layout = model.preprocessing.layout
    features = (repr(layout.parts), layout.category_counts, tuple(layout.flagged))
    counts = (model.group_count, model.class_count)
    return type(model), json.dumps(settings), tuple(model.term_weights), features, counts


def train_stack(
    models: Sequence[InvariantModel],
    learning_rates: Sequence[float],
    training: BatchPlan,
    validation: BatchPlan,
    *,
    epochs: int,
    on_epochs: Callable[[int], None] = lambda count: None,
) -> list[Progress]:
    """Train new models of one shape and seed in place, as `funck.train` would train each.

    `on_epochs` hears of the model-epochs that are done, or skipped by an early stop.
    """
    stack = Stack(models)
    progress = [Progress(rate) for rate in learning_rates]
    active = list(range(len(models)))
    for epoch in range(1, epochs + 1):
        stack.narrow_to(active)
        stack.train_epoch(training, [own.learning_rate for own in progress])
        val_losses = stack.evaluate(validation)
        for member in list(active):
            own = progress[member]
            if own.observe(val_losses[member]):
                stack.remember(member)
            on_epochs(epochs - epoch + 1 if own.should_stop else 1)
            if own.should_stop:
                active.remove(member)
        if not active:
            break
    stack.restore_remembered()
    return progress


class Stack:
    """The stacked state, and which member sits in which slot of it."""

    def __init__(self, models: Sequence[InvariantModel]) -> None:
        self._models = models
        self._program = _program_for(models[0])
        self._slots = list(range(len(models)))
        by_variable = zip(*(model.trainable_variables for model in models), strict=True)
        weights = [tf.stack([variable.value for variable in group]) for group in by_variable]
        zeros = [tf.zeros_like(weight) for weight in weights]
        self._state = State(weights, zeros, zeros)
        self.steps = 0
        self._remembered: dict[int, tuple[list[tf.Tensor], int, int]] = {}

    def narrow_to(self, members: list[int]) -> None:
        """Drop finished members. Each new width compiles anew, so wait until it halves."""
        if 2 * len(members) <= len(self._slots):
            kept = [self._slots.index(member) for member in members]
            self._state = tf.nest.map_structure(lambda part: tf.gather(part, kept), self._state)
            self._slots = list(members)

    def train_epoch(self, plan: BatchPlan, learning_rates: Sequence[float]) -> None:
        for run, count in plan.runs(self.steps):
            self.train_run(run, count, learning_rates)

    def train_run(
        self,
        run: Batch,
        count: int,
        learning_rates: Sequence[float],
        shares: Mapping[str, float] | None = None,
    ) -> None:
        """Take `count` steps. A term that `shares` names gets that part of its weight."""
        rates = np.array(learning_rates, np.float32)[self._slots]
        weights = {
            name: own * np.float32((shares or {}).get(name, 1))
            for name, own in self._term_weights().items()
        }
        noise = Noise(self._models[0].noise_key(training=True), self.steps)
        self._state = self._program.train(self._state, weights, rates, run, count, noise)
        self.steps += count

    def evaluate(self, plan: BatchPlan) -> dict[int, float]:
        key, totals, done = self._models[0].noise_key(training=False), [], 0
        for run, count in plan.runs(0):
            arguments = (self._term_weights(), run, count, Noise(key, done))
            totals.append(self._program.evaluate(self._state.weights, *arguments))
            done += count
        means = np.sum(totals, axis=0) / len(plan.rows.label)
        return dict(zip(self._slots, means.tolist(), strict=True))

    def remember(self, member: int) -> None:
        self._remembered[member] = (self._state.weights, self._slots.index(member), self.steps)

    def restore_remembered(self) -> None:
        for member, (weights, slot, steps) in self._remembered.items():
            model = self._models[member]
            for variable, stacked in zip(model.trainable_variables, weights, strict=True):
                variable.assign(stacked[slot])
            model.steps_taken.assign(steps)

    def _term_weights(self) -> dict[str, np.ndarray]:
        own = [self._models[member].term_weights for member in self._slots]
        return {name: np.array([weights[name] for weights in own], np.float32) for name in own[0]}


def _program_for(model: InvariantModel) -> StackProgram:
    """Compiling takes seconds, so stacks of one shape share a program, also across sweeps."""
    shape = shape_of(model)
    with _programs_lock:
        _programs[shape] = _programs.pop(shape) if shape in _programs else StackProgram(model)
        if len(_programs) > MOST_PROGRAMS_KEPT:
            del _programs[next(iter(_programs))]
        return _programs[shape]
