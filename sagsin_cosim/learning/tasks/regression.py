"""`task=regression`: one or more numbers for each sample."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sagsin_cosim.core.errors import InputError
from sagsin_cosim.core.scores import Score, Scoring
from sagsin_cosim.learning.tasks.base import BuiltInTask, Chance, Targets, ones_for
from sagsin_cosim.learning.tasks.labels import has_rows_of, ranges_of, refuse_unlike, unfit_labels, unfit_output

_SUSPECT_TIMES = 100  # the loss of predicting 0, which is about where a model starts
_LOST_IN_ROUNDING = 1e-13  # of a sum of squares: a smaller spread is none


@dataclass
class Regression(BuiltInTask):
    scoring = Scoring.led_by(Score("rmse", "RMSE", False), Score("mae", "MAE", False), Score("r2", "R²"))

    def read(self, y_train: np.ndarray, y_test: np.ndarray) -> Targets:
        train, test = _numbers("y_train", y_train), _numbers("y_test", y_test)
        refuse_unlike(train, test)
        rows = test.reshape(len(test), -1)
        means, variances = rows.mean(axis=0, dtype=np.float64), rows.var(axis=0, dtype=np.float64)
        self._centre = torch.from_numpy(means)  # squares about it lose no digits to a large mean
        suspect_loss = _SUSPECT_TIMES * max(1.0, float(np.mean(means**2 + variances)))
        chance = Chance(float(np.sqrt(variances.mean())), "always predicting the mean", suspect_loss)
        return Targets(train, test, rows.shape[1], ranges_of(train.reshape(len(train), -1)[:, 0]), chance=chance)

    def check_output(self, output: object, samples: int, targets: Targets, when: str = "") -> None:
        if not has_rows_of(output, samples, shape := targets.test.shape[1:]):
            has_logits = targets.outputs == 1 and isinstance(output, Tensor) and output.ndim == 2
            hint = "A logit for each class fits task=classification." * has_logits
            raise unfit_output(output, samples, f"a number a target, of shape {samples, *shape}", when, hint)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs.reshape(targets.shape) - targets).square().flatten(1).mean(1)

    def _terms(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        true = targets.flatten(1).double()
        errors, centred = outputs.reshape(true.shape) - true, true - self._centre.to(true.device)
        return [ones_for(targets), errors.square(), errors.abs().mean(1), centred, centred.square()]

    def _from_sums(self, *sums: np.ndarray) -> dict[str, np.ndarray]:
        samples, squared, absolute, true, true_squared = sums
        loss, spread = squared.mean(axis=1) / samples, true_squared - true**2 / samples[:, None]
        # As scikit-learn: a target that never varies counts 1 if it is met exactly, and otherwise 0.
        explained = np.where(spread > _LOST_IN_ROUNDING * true_squared, 1 - squared / spread, squared == 0)
        r2 = np.where((samples > 1) & np.isfinite(loss), explained.mean(axis=1), np.nan)
        return {"rmse": np.sqrt(loss), "mae": absolute / samples, "r2": r2, "loss": loss}


def _numbers(name: str, y: np.ndarray) -> np.ndarray:
    if y.dtype.kind not in "biuf":
        raise unfit_labels("regression", y, f"task=regression needs numbers, and {name} holds {y.dtype}.")
    with np.errstate(over="ignore"):
        values = np.require(y[:, None] if y.ndim == 1 else y, np.float32, ["C", "W"])
    if not (known := np.isfinite(values).reshape(len(y), -1).all(axis=1)).all():
        raise InputError(
            f"data: row {known.argmin()} of {name} holds NaN, infinity or a number too large for float32. Leave such "
            "rows out, or skip their values in a loss of your own."
        )
    return values
