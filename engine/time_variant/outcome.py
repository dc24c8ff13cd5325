"""All that one fit settled and found, in the units of the fit."""

from dataclasses import dataclass

from engine.time_variant.estimate import Estimate, Limits
from engine.time_variant.noise import Noise
from engine.time_variant.options import TimeVariantOptions
from engine.time_variant.penalty import Penalty
from engine.time_variant.sample import Sample
from engine.time_variant.tuning import Choice


@dataclass(frozen=True)
class Outcome:
    sample: Sample
    options: TimeVariantOptions
    noise: Noise
    penalty: Penalty
    limits: Limits
    choice: Choice | None
    estimate: Estimate
    lambda_max: float
