"""`task=classification`: one class for each sample."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from sagsin_cosim.core.scores import Scoring
from sagsin_cosim.learning.data.sources import is_one_hot
from sagsin_cosim.learning.tasks.base import BuiltInTask, Chance, Targets, ones_for
from sagsin_cosim.learning.tasks.labels import MAX_CLASSES, are_whole, unfit_labels, unfit_output


@dataclass
class Classification(BuiltInTask):
    scoring = Scoring()

    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        labels, notes = _numbered([_one_a_row("y_train", y_train), _one_a_row("y_test", y_test)])
        train, test = (_classes(name, y) for name, y in zip(("y_train", "y_test"), labels, strict=True))
        chance = Chance(float(np.bincount(test).max() / len(test)), "always naming the commonest class")
        return Targets(train, test, int(max(train.max(), test.max())) + 1, train, notes, chance)

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        classes, hint = targets.outputs, ""
        if isinstance(output, Tensor) and output.shape[:1] == (samples,):
            if output.ndim == 2 and output.shape[1] >= classes:
                return
            if output[0].numel() == 1:
                hint = f"One value a sample fits task={'multilabel' if classes == 2 else 'regression'}."
        raise unfit_output(output, samples, f"logits of shape {samples, classes}", when, hint)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs, targets, reduction="none")

    def tally(self, outputs: Tensor, targets: Tensor) -> list[np.ndarray]:
        # torch's own sum, to the bit, as stored runs have it.
        loss = nn.functional.cross_entropy(outputs, targets, reduction="sum")
        return list(np.array([len(targets), _are_right(outputs, targets).sum().item(), loss.item()]))

    def _terms(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        return [ones_for(targets), _are_right(outputs, targets), Classification.losses(self, outputs, targets)]

    def _from_sums(self, *sums: np.ndarray) -> dict[str, np.ndarray]:
        samples, right, loss = sums
        return {"accuracy": right / samples, "loss": loss / samples}


def _are_right(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(1) == labels) & ~logits.isnan().any(1)


def _one_a_row(name: str, y: np.ndarray) -> np.ndarray:
    if y.ndim == 2 and y.shape[1] == 1:
        return y.ravel()
    if is_one_hot(y):
        return y.argmax(axis=1)
    if y.ndim != 1:
        raise unfit_labels("classification", y, f"{name} of shape {y.shape} is not one class for each row.")
    return y


def _numbered(labels: list[np.ndarray]) -> tuple[list[np.ndarray], dict[str, list[str]]]:
    """Names, and negative labels such as ±1, become classes in sorted order."""
    joined = np.concatenate(labels)
    if joined.dtype.kind not in "SU" and not (joined.dtype.kind in "if" and np.any(joined < 0)):
        return labels, {}
    if joined.dtype.kind == "f" and not are_whole(joined):
        raise unfit_labels("classification", joined, "the labels must be classes, and these are not whole numbers.")
    names, classes = np.unique(joined, return_inverse=True)
    return np.split(classes, [len(labels[0])]), {"classes": [str(name) for name in names]}


def _classes(name: str, y: np.ndarray) -> np.ndarray:
    if not are_whole(y) or y.min() < 0 or y.max() >= MAX_CLASSES:
        problem = f"{name} must hold classes: whole numbers from 0 to {MAX_CLASSES - 1:,}."
        raise unfit_labels("classification", y, problem)
    return y.astype(np.int64)
