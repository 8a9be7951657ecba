"""Clipping and noise, their calibration, and each client's ledger."""

from sagsin_cosim.privacy.noise import clip_and_noise_

__all__ = ["clip_and_noise_"]
