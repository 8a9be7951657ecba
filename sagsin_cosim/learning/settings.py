"""The `train` and `evaluation` keys."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from sagsin_cosim.core.keys import Count, Positive, Whole, key

MAX_EPOCHS, MAX_STEPS = 10_000, 1_000_000  # a job lays out all its batches before it starts


@dataclass(frozen=True)
class TrainSettings:
    """What an algorithm's `plan` is given."""

    epochs: Annotated[int, Meta(ge=1, le=MAX_EPOCHS)] = key(2, "Passes over a client's data for each upload")
    batch_size: Count | None = key(20, "`null`: all of a client's samples at once")
    lr: Positive = key(0.1, "The learning rate; under `fml`, the inner rate α")
    adapt_steps: Whole | None = key(None, "Steps of adaptation before scoring. `null`: 1 under `fml`, otherwise 0")
    adapt_lr: Positive | None = key(None, "Their rate. `null`: `train.lr`")
    adapt_samples: Count = key(160, "Their samples, but at most half of the test set")
    init: str | None = key(None, "A safetensors state dict, or a run's checkpoint, to start from")
    fresh: tuple[str, ...] = key((), "Name patterns of tensors that are not taken from `init`, such as `head`")
    freeze: tuple[str, ...] = key((), "Name patterns of parameters that neither train nor travel, such as `body`")
    augment: Any = key(None, "A list of `crop` and `flip`, or keys with a `_target_`")
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] | None = key(
        None, "Local steps for each upload, in place of `epochs`"
    )
    lr_decay: Annotated[float, Meta(gt=0, le=1)] = key(1.0, "Global round r, from 1, uses `lr` × `lr_decay`^(r − 1)")
    schedule: Literal["constant", "cosine"] = key("constant", "`cosine` lowers the rate to 0 over `schedule_rounds`")
    schedule_rounds: Count | None = key(None, "The length of the cosine. `null`: `rounds`")


@dataclass(frozen=True)
class EvaluationSettings:
    every: Count = key(1, "Scores the model after every so many global updates, and after the last")
    clients: Annotated[float, Meta(ge=0, lt=1)] | None = key(
        None, "The share of its samples that each client holds out for its own score. `null` or 0: none"
    )
