"""The `train` keys: how a client trains, and how a new client adapts the model."""

from dataclasses import dataclass

from sagsin_cosim.errors import InputError

MAX_EPOCHS = 10_000  # a job lays out all its batches before it starts


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = 2
    batch_size: int | None = 20  # None: all of a client's samples at once
    lr: float = 0.1
    adapt_steps: int | None = None  # None: the algorithm's own number
    adapt_lr: float | None = None  # None: lr
    adapt_samples: int = 160

    def __post_init__(self) -> None:
        for key in ("epochs", "batch_size", "lr", "adapt_lr", "adapt_samples"):
            value = getattr(self, key)
            if value is not None and not 0 < value < float("inf"):
                raise InputError(f"train.{key} must be above 0, not {value}.")
        if self.epochs > MAX_EPOCHS:
            raise InputError(f"train.epochs must be at most {MAX_EPOCHS:,}, not {self.epochs}.")
        if self.adapt_steps is not None and self.adapt_steps < 0:
            raise InputError(f"train.adapt_steps must be 0 or more, not {self.adapt_steps}.")
