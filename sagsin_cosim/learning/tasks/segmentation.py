"""`task=segmentation`: a class for each pixel."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.keys import key
from sagsin_cosim.core.scores import Score, Scoring
from sagsin_cosim.learning.tasks.base import BuiltInTask, Chance, Targets, mean_of_defined, unless_broken
from sagsin_cosim.learning.tasks.labels import are_whole, pieces, rarest_of, refuse_unlike, unfit_labels, unfit_output

MAX_MASK_CLASSES = 1000
_WHITE = 255


@dataclass
class Segmentation(BuiltInTask):
    ignore: int | None = key(255, "Pixels with this label count in neither the loss nor the scores")

    scoring = Scoring.led_by(
        Score("mean_iou", "mean IoU", is_share=True), Score("pixel_accuracy", "pixel accuracy", is_share=True)
    )
    _ignored = None  # `ignore`, if any mask holds it

    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        train, test, notes = _masks("y_train", y_train), _masks("y_test", y_test), {}
        refuse_unlike(train, test)
        if all(((piece == 0) | (piece == _WHITE)).all() for y in (train, test) for piece in pieces(y)):
            # Black and white, as image files hold two classes. Ignoring the white would leave nothing to learn.
            train, test, notes = (train > 0).view(np.uint8), (test > 0).view(np.uint8), {"classes": ["0", "255"]}
        in_train, in_test = self._pixels("y_train", train), self._pixels("y_test", test)
        if in_train.sum() < train.size or in_test.sum() < test.size:
            # torch divides by the labelled pixels of the whole batch, which ties its samples together.
            self._ignored, self.separable = self.ignore, False
        totals = in_test.sum(axis=0)
        chance = Chance(totals.max() / totals.sum() / np.count_nonzero(totals), "always naming the commonest class")
        classes = max(2, in_train.shape[1], in_test.shape[1])
        return Targets(train, test, classes, rarest_of(in_train > 0), notes, chance)

    def _pixels(self, name: str, masks: np.ndarray) -> np.ndarray:
        """How many each mask has of each class."""
        counts = []
        for mask in masks:
            labels = mask.ravel() if self.ignore is None else mask[mask != self.ignore]
            if len(labels) and not 0 <= labels.min() <= labels.max() < MAX_MASK_CLASSES:
                odd = labels.min() if labels.min() < 0 else labels.max()
                raise InputError(
                    f"data: the classes of a mask go from 0 to {MAX_MASK_CLASSES - 1}, and {name} holds {odd}. If that "
                    f"marks pixels without a label, set task.ignore={odd}."
                )
            counts.append(np.bincount(labels))
        table = np.zeros((len(masks), max(map(len, counts))), np.int64)
        for row, count in zip(table, counts, strict=True):
            row[: len(count)] = count
        if not table.size:
            raise InputError(f"data: every pixel of {name} has the label task.ignore={self.ignore}.")
        return table

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        classes, sides, hint = targets.outputs, targets.test.shape[1:], ""
        if isinstance(output, Tensor) and output.shape[:1] == (samples,):
            if output.shape[2:] == sides and output.shape[1] >= classes:
                return
            if classes == 2 and output.shape[1:] in (sides, (1, *sides)):
                return
            if output.ndim == 2:
                hint = "The built-in models give one row a sample, so task=segmentation needs a model of your own."
            elif output.ndim == len(sides) + 1:
                hint = "A mask must hold one class number a pixel, not a colour or a channel for each class."
            elif output.shape[2:] == sides:
                hint = f"The masks hold class {classes - 1}. If it marks pixels without a label, set task.ignore to it."
        wanted = f"logits of shape {samples, classes, *sides}" + f" or {samples, 1, *sides}" * (classes == 2)
        raise unfit_output(output, samples, wanted, when, hint)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        logits, labels, counted = self._by_pixel(outputs, targets)
        summed = _summed_losses(logits, labels, counted)
        return summed / labels.shape[1] if counted is None else summed * (len(summed) / counted.sum().clamp(min=1))

    def _by_pixel(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Logits by sample, class and pixel. Labels by sample and pixel, and which of them count, if not all."""
        labels = targets.flatten(1).long()
        logits = outputs.reshape(len(labels), -1, labels.shape[1])
        if self._ignored is None:
            return logits, labels, None
        counted = labels != self._ignored
        return logits, labels * counted, counted

    def _terms(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        logits, labels, counted = self._by_pixel(outputs, targets)
        named = (logits[:, 0] > 0).long() if logits.shape[1] == 1 else logits.max(1).indices
        loss, classes = _summed_losses(logits, labels, counted), max(2, logits.shape[1])
        weights = torch.ones_like(labels) if counted is None else counted.long()

        def by_class(which: Tensor, counts: Tensor) -> Tensor:
            return labels.new_zeros(len(labels), classes).scatter_add_(1, which, counts)

        right = by_class(labels, weights * (named == labels))
        return [loss, right, by_class(labels, weights), by_class(named, weights)]

    def _from_sums(self, *sums: np.ndarray) -> dict[str, np.ndarray]:
        loss, right, true, named = sums
        pixels, overlaps = true.sum(axis=1), right / (true + named - right)
        return unless_broken(
            loss / pixels, mean_iou=mean_of_defined(overlaps), pixel_accuracy=right.sum(axis=1) / pixels
        )


def _summed_losses(logits: Tensor, labels: Tensor, counted: Tensor | None) -> Tensor:
    if logits.shape[1] == 1:
        each = nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.to(logits.dtype), reduction="none")
    else:
        each = nn.functional.cross_entropy(logits, labels, reduction="none")
    return (each if counted is None else each.where(counted, 0)).sum(1)


def _masks(name: str, y: np.ndarray) -> np.ndarray:
    """Without an axis for their one channel, and as bytes if they fit."""
    if y.ndim > 3 and 1 in (y.shape[1], y.shape[-1]):
        y = y[:, 0] if y.shape[1] == 1 else y[..., 0]
    if y[0].size < 2 or not are_whole(y):
        problem = f"task=segmentation needs a mask of whole numbers for each sample, and {name} of shape {y.shape}"
        raise unfit_labels("segmentation", y, f"{problem} has none.")
    least, most = int(y.min()), int(y.max())
    fitting = [kind for kind in (np.uint8, np.int16) if np.iinfo(kind).min <= least and most <= np.iinfo(kind).max]
    return np.require(y, [*fitting, np.int64][0], ["C", "W"])
