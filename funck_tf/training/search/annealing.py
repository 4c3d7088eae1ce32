"""How a search trains its candidates: a fixed number of steps, with no look at validation rows.

The paper's schedule stops on the validation loss, which a heavy penalty makes too noisy.
"""

import math
from collections.abc import Sequence

from funck_tf.data.batches import BatchPlan
from funck_tf.models import InvariantModel
from funck_tf.options import GROUP_PENALTIES
from funck_tf.training.stack import Stack
from funck_tf.training.threads import OnProgress

# The noise of the penalties' gradients falls with the batch's size, and limits what they achieve.
BATCH_SIZE = 2048
LEARNING_RATE = 0.02
STEPS = 800
# The penalties rise over this part of training. Strong from the start, they can leave z empty.
WARM_UP = 0.3
_STEPS_AT_ONE_RATE = 16


def even_batch_size(rows: int, most: int) -> int:
    """A size that leaves no short last batch, whose penalty would be mostly noise."""
    return math.ceil(rows / math.ceil(rows / most))


def anneal(
    models: Sequence[InvariantModel],
    plan: BatchPlan,
    *,
    most_epochs: int,
    learning_rate: float,
    on_progress: OnProgress,
) -> None:
    """Train a stack in place, with a rate that falls along a cosine.

    `on_progress` hears of each part of the work that is done; the parts sum to 1.
    """
    epochs = min(math.ceil(STEPS / plan.steps), most_epochs)
    steps, stack = epochs * plan.steps, Stack(models)
    for _ in range(epochs):
        for run, count in plan.runs(stack.steps, _STEPS_AT_ONE_RATE):
            done = (stack.steps + count / 2) / steps
            rate = learning_rate * (1 + math.cos(math.pi * done)) / 2
            shares = dict.fromkeys(GROUP_PENALTIES, min(done / WARM_UP, 1))
            stack.train_run(run, count, [rate] * len(models), shares)
            on_progress(count / steps)
    for member in range(len(models)):
        stack.remember(member)
    stack.restore_remembered()
