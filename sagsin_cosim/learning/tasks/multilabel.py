"""`task=multilabel`: a yes or no for each of several labels."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from sagsin_cosim.core.scores import Score, Scoring
from sagsin_cosim.learning.tasks.base import BuiltInTask, Chance, Targets, mean_of_defined, ones_for, unless_broken
from sagsin_cosim.learning.tasks.labels import (
    are_flags,
    has_rows_of,
    rarest_of,
    refuse_unlike,
    unfit_labels,
    unfit_output,
)


@dataclass
class Multilabel(BuiltInTask):
    scoring = Scoring.led_by(
        Score("micro_f1", "micro F1", is_share=True),
        Score("macro_f1", "macro F1", is_share=True),
        Score("exact_match", "exact match", is_share=True),
    )

    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        train, test = _flags("y_train", y_train), _flags("y_test", y_test)
        refuse_unlike(train, test)
        # The best fixed answer names the commonest labels, and only their number is open.
        right = np.sort(test.sum(axis=0))[::-1].cumsum()
        best = float((2 * right / (right[-1] + len(test) * np.arange(1, len(right) + 1))).max())
        chance = Chance(best, "always naming the commonest labels")
        return Targets(train.view(np.uint8), test.view(np.uint8), train.shape[1], rarest_of(train), chance=chance)

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        if not has_rows_of(output, samples, (targets.outputs,)):
            is_pair = targets.outputs == 1 and has_rows_of(output, samples, (2,))
            hint = "A logit for each of two classes fits task=classification." * is_pair
            raise unfit_output(output, samples, f"a logit a label, of shape {samples, targets.outputs}", when, hint)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        logits, wanted = outputs.reshape(targets.shape), targets.to(outputs.dtype)
        return nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(1)

    def _terms(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        named, true = outputs.reshape(targets.shape) > 0, targets.bool()
        loss = Multilabel.losses(self, outputs, targets)
        return [ones_for(targets), loss, (named == true).all(1), named & true, named.byte() + targets]

    def _from_sums(self, *sums: np.ndarray) -> dict[str, np.ndarray]:
        samples, loss, exact, right, named_and_true = sums
        return unless_broken(
            loss / samples,
            micro_f1=2 * right.sum(axis=1) / named_and_true.sum(axis=1),
            macro_f1=mean_of_defined(2 * right / named_and_true),
            exact_match=exact / samples,
        )


def _flags(name: str, y: np.ndarray) -> np.ndarray:
    if not y.size or sum(side > 1 for side in y.shape[1:]) > 1 or not are_flags(y):
        problem = f"task=multilabel needs a row of 0s and 1s for each sample, and {name} of shape {y.shape} has others."
        raise unfit_labels("multilabel", y, problem)
    return np.ascontiguousarray(y.reshape(len(y), -1) > 0)
