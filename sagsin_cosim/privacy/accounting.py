"""Exact accounting for Gaussian noise. `steps` releases at multiplier z are one release at z ÷ √steps."""

import functools
import math

# Keeps ε under the budget in spite of the solver's tolerance and of float32 rounding in a clipped norm.
_MARGIN = 1 + 1e-5


@functools.cache
def noise_multiplier_for(epsilon: float, delta: float, steps: int) -> float:
    """The least standard deviation ÷ sensitivity at which `steps` releases stay within (ε, δ)."""
    import dp_accounting  # slow to import, and most runs have no privacy

    return float(dp_accounting.get_sigma_gaussian(epsilon, delta)) * math.sqrt(steps) * _MARGIN


@functools.cache
def epsilon_after(noise_multiplier: float, delta: float, steps: int) -> float:
    import dp_accounting

    return float(dp_accounting.get_epsilon_gaussian(noise_multiplier / math.sqrt(steps), delta)) if steps else 0.0
