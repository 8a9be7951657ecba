"""A user's own task: a loss, and perhaps scores. docs/tasks.md says what it may have."""

import contextlib
import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from sagsin_cosim.core.errors import InputError, nearest_hint
from sagsin_cosim.core.scores import LOSS, Score, Scoring
from sagsin_cosim.learning.tasks.base import BuiltInTask, Scores, Targets, Task
from sagsin_cosim.learning.tasks.classification import Classification
from sagsin_cosim.learning.tasks.labels import MAX_CLASSES, ranges_of, refuse_unlike, unfit_output
from sagsin_cosim.learning.tasks.multilabel import Multilabel
from sagsin_cosim.learning.tasks.regression import Regression
from sagsin_cosim.learning.tasks.segmentation import Segmentation

_TRIED_SAMPLES, _TRIED_VALUES = 64, 2**22


def task_for_run(given: Any) -> Task:
    """From what `task._target_` made, which is left as it is."""
    is_built_in = type(given) in (Classification, Multilabel, Regression, Segmentation)
    return copy.copy(given) if is_built_in else OwnTask(given)


class OwnTask:
    """Of a subclass of a built-in task, the labels are read as that task's, and its scores come first."""

    separable = False

    def __init__(self, given: Any) -> None:
        self._base: Any = copy.copy(given) if isinstance(given, BuiltInTask) else None
        self._given = given = self._base or given  # so that its loss can call the inherited one, once that has read
        self._whole_labels_as = torch.float32 if isinstance(given, Multilabel) else torch.int64
        self._loss: Any = getattr(given, "loss", self._base.losses if self._base else given)
        self._scores = getattr(given, "scores", None)
        self.scoring: Scoring | None = None
        if not callable(self._loss):
            raise InputError(f"task._target_: a {type(given).__name__} has no method loss(outputs, targets).")
        modules = [each for each in (given, *getattr(given, "__dict__", {}).values()) if isinstance(each, nn.Module)]
        if any(parameter.requires_grad for module in modules for parameter in module.parameters()):
            raise InputError(
                "task: its parameters would neither train nor travel. Freeze them, or put them in the model."
            )
        if self._scores and not self._base and not hasattr(given, "main_score"):
            raise InputError("task: it has scores, so it needs main_score: the name of one of them, or 'loss'.")

    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        targets = self._base.read(y_train, y_test) if self._base else _as_given(y_train, y_test)
        if chance := targets.chance:  # it knows neither this loss nor any other main score
            is_same = getattr(self._given, "main_score", self._base.scoring.main.name) == self._base.scoring.main.name
            targets = replace(targets, chance=chance._replace(suspect_loss=math.inf) if is_same else None)
        if hasattr(self._given, "classes_of"):
            with _blaming("classes_of"):
                classes = np.asarray(self._given.classes_of(targets.train))
            is_whole = classes.shape == (len(y_train),) and classes.dtype.kind in "biu"
            if not is_whole or not 0 <= classes.min() <= classes.max() < MAX_CLASSES:
                raise InputError(f"task: classes_of must give each sample a whole number below {MAX_CLASSES:,}.")
            targets = replace(targets, classes=classes.astype(np.int64))
        outputs = getattr(self._given, "outputs", targets.outputs)
        if not isinstance(outputs, int) or outputs < 1:
            raise InputError(f"task: outputs must be a whole number above 0, not {outputs!r}.")
        return replace(targets, outputs=outputs)

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        if self._base:
            self._base.check_output(output, samples, targets, when)
        if not isinstance(output, Tensor) or output.shape[:1] != (samples,):
            raise unfit_output(output, samples, "one tensor with a row a sample", when)
        labels = torch.from_numpy(targets.test[np.arange(samples) % len(targets.test)])
        try:
            self._try_loss(output, labels)
        except InputError as error:
            if self._handed(labels).is_floating_point():
                raise
            # Some of torch's losses take only int64 and others only float32, and the labels cannot say which.
            self._whole_labels_as = torch.float32
            try:
                self._try_loss(output, labels)
            except InputError as other:
                self._whole_labels_as = torch.int64
                raise InputError("\n".join(dict.fromkeys(map(str, (error, other))))) from error

    def _try_loss(self, output: Tensor, labels: Tensor) -> None:
        with torch.enable_grad():
            outputs = output.detach().float().requires_grad_()
            with _NoCrossedSamples(len(outputs)):
                losses = self.losses(outputs.clone(), labels)
            if not losses.requires_grad:
                raise InputError("task: its loss has no gradient. Make it from the outputs with torch's operations.")
            with _blaming("loss", outputs, self._handed(labels)):
                losses.sum().backward()
            if not torch.allclose(losses, self.losses(outputs.clone(), labels), equal_nan=True):
                raise InputError(
                    "task: with the same outputs and targets its loss gives another value, so the run could not be "
                    "repeated. Keep no state in it, and leave random draws to the model or to train.augment."
                )

    def refuse_clipping_unless_mean(self, output_shape: tuple[int, ...], y: Tensor) -> None:
        """Clipping takes each sample's loss alone, which must not change what is minimised. `y` is the test set's."""
        if y[0].numel() > 1:  # a mask has its own Dice score, and its own mix of classes to weigh
            return
        rows = np.linspace(0, len(y) - 1, max(2, min(_TRIED_SAMPLES, _TRIED_VALUES // math.prod(output_shape))))
        if not y.is_floating_point():  # the weight of a rare class must show
            rows = np.append(rows, np.unique(y.cpu().numpy(), return_index=True)[1][:_TRIED_SAMPLES])
        labels = y[rows.astype(np.int64)]
        outputs = torch.rand(len(labels), *output_shape, generator=torch.Generator().manual_seed(0)).to(y.device)
        with torch.no_grad():
            alone = torch.cat(
                [self.losses(output[None].clone(), label[None]) for output, label in zip(outputs, labels, strict=True)]
            )
            together = self.losses(outputs, labels)
        if not torch.allclose(alone.mean(), together.mean(), rtol=1e-5, atol=1e-7, equal_nan=True):
            raise InputError(
                "task: clipping takes each sample's loss alone, and the mean of those is not this loss of their batch."
                " Class weights, for one, would cancel. Have it give a loss for each sample, as reduction='none' does."
            )

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        with _blaming("loss", outputs, targets := self._handed(targets)):
            loss = self._loss(outputs, targets)
        if isinstance(loss, Tensor) and loss.numel() == 1:  # the batch's, as most of torch's losses give
            return loss.reshape(1).expand(len(outputs))
        if not isinstance(loss, Tensor) or loss.shape[:1] != outputs.shape[:1]:
            found = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise InputError(
                f"task: for {len(outputs)} samples its loss must give a tensor with their mean, or with a row for "
                f"each, not {found}."
            )
        return loss.reshape(len(outputs), -1).mean(1)

    def _handed(self, targets: Tensor) -> Tensor:
        """A copy, as a user's code may work in place, of the type that torch's losses take."""
        return targets.to(torch.float32 if targets.is_floating_point() else self._whole_labels_as, copy=True)

    def tally(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return outputs, targets

    def score(self, tallies: Sequence[tuple[Tensor, Tensor]]) -> Scores:
        outputs, targets = (torch.cat(parts) for parts in zip(*tallies, strict=True))
        if self.scoring and outputs.isnan().any():  # a diverged model is a result, and libraries of scores refuse it
            return {score.name: math.nan for score in self.scoring.with_loss}
        with torch.no_grad():
            scores = self._base.score([self._base.tally(outputs, targets)]) if self._base else {}
            scores["loss"] = self.losses(outputs.clone(), targets).double().mean().item()
            own = self._own_scores(outputs.cpu(), self._handed(targets).cpu()) if self._scores else {}
        if taken := sorted(own.keys() & scores):
            raise InputError(f"task: a score cannot be called '{taken[0]}', which every run of this task has already.")
        self.scoring = self.scoring or self._scoring(list(own))
        if (scores | own).keys() != {*self.scoring.names, "loss"}:
            raise InputError(
                f"task: its scores were {self.scoring.names}, and then {list(own)}. Give NaN for one that is undefined."
            )
        return scores | own

    def score_each(self, outputs: Tensor, targets: Tensor, sizes: Sequence[int]) -> dict[str, np.ndarray]:
        each = [self.score([pair]) for pair in zip(outputs.split(list(sizes)), targets.split(list(sizes)), strict=True)]
        return {name: np.array([scores[name] for scores in each]) for name in each[0]}

    def _own_scores(self, outputs: Tensor, targets: Tensor) -> Scores:
        assert self._scores
        with _blaming("scores", outputs, targets):
            found = self._scores(outputs, targets)
        try:
            if isinstance(found, Mapping) and all(isinstance(name, str) for name in found):
                return {name: float(value) for name, value in found.items()}
        except (TypeError, ValueError, RuntimeError):
            pass
        raise InputError(f"task: scores must give a dict with one number for each name, not {repr(found)[:200]}.")

    def _scoring(self, own: list[str]) -> Scoring:
        given, shares = self._given, getattr(self._given, "shares", ())
        inherited = self._base.scoring if self._base else Scoring(LOSS, ())
        scores = {score.name: score for score in inherited.with_loss}
        scores |= {name: Score(name, is_share=name in shares) for name in own}
        main = getattr(given, "main_score", inherited.main.name)
        for name in (name for name in (main, *shares) if name not in scores):
            raise InputError(f"task: it has no score '{name}'. {nearest_hint(str(name), scores)}")
        higher_is_better = getattr(given, "higher_is_better", None if main in own else scores[main].higher_is_better)
        if not isinstance(higher_is_better, bool):
            raise InputError(f"task: set higher_is_better to True or False, for its main score '{main}'.")
        if main in own:
            scores[main] = replace(scores[main], higher_is_better=higher_is_better)
        elif higher_is_better != scores[main].higher_is_better:
            raise InputError(f"task: higher_is_better cannot be {higher_is_better} for its main score '{main}'.")
        others = (score for name, score in scores.items() if name not in (main, "loss"))
        return Scoring(LOSS, tuple(others)) if main == "loss" else Scoring.led_by(scores[main], *others)


def _as_given(y_train: np.ndarray, y_test: np.ndarray) -> Targets:
    refuse_unlike(y_train, y_test)
    if y_train.dtype.kind not in "biuf" or y_test.dtype.kind not in "biuf":  # names
        return replace(Classification().read(y_train, y_test), chance=None)
    kind = np.result_type(y_train, y_test)
    stored = np.float32 if kind.kind == "f" else np.uint8 if kind in (np.bool_, np.uint8) else np.int64
    train, test = (np.require(y, stored, ["C", "W"]) for y in (y_train, y_test))
    if train[0].size > 1:
        return Targets(train, test, train[0].size, None)
    most = max(train.max(), test.max())
    if train.ndim == 1 and kind.kind != "f" and min(train.min(), test.min()) >= 0 and most < MAX_CLASSES:
        return Targets(train, test, int(most) + 1, train.astype(np.int64))
    return Targets(train, test, 1, ranges_of(train.ravel()))


@contextlib.contextmanager
def _blaming(method: str, *tensors: Tensor) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        described = (f"{str(each.dtype).removeprefix('torch.')} of shape {tuple(each.shape)}" for each in tensors)
        on = " on outputs in {} and targets in {}".format(*described) if tensors else ""
        raise InputError(f"task: its method {method} fails{on}: {type(error).__name__}: {error}") from error


class _NoCrossedSamples(TorchFunctionMode):
    """A column of outputs against a row of targets pairs every sample with every other's target, with no error."""

    def __init__(self, samples: int) -> None:
        super().__init__()
        self._column, self._row, self._crossed = (samples, 1), (samples,), (samples, samples)

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        pair = [each for each in args[:2] if isinstance(each, Tensor)]
        shapes = {tuple(each.shape) for each in pair}
        # A loss that ranks samples crosses outputs with outputs, and targets with targets, on purpose.
        is_suspect = shapes == {self._column, self._row} and pair[0].requires_grad != pair[1].requires_grad
        is_loss = getattr(function, "__name__", "").endswith("_loss")
        result = None if is_suspect and is_loss else function(*args, **kwargs or {})
        if is_suspect and (is_loss or getattr(result, "shape", None) == self._crossed):
            raise InputError(
                f"task: its loss combines a tensor of shape {self._column} with one of shape {self._row}, which pairs "
                "each output with every sample's target. Give both one shape, as with targets.view_as(outputs)."
            )
        return result
