"""A paired non-inferiority test over patients, from a summary that a site can send and that fits any margin."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .agreement import linear_kappa

ALPHA, POWER = 0.05, 0.8
LEAST_PATIENTS = 5
PASSED, FAILED, INCONCLUSIVE, NOT_EVALUATED = "passed", "failed", "inconclusive", "not evaluated"


@dataclass(frozen=True)
class PairedSummary:
    """How much better the new model is than the old one. It holds nothing about any one patient."""

    patients: int
    gain: float
    standard_error: float
    skewness: float = 0.0
    step: float = 0.0
    """For a score that moves in steps: the change that one patient's worsening makes, times `patients`."""

    @classmethod
    def of_gains(cls, gains: ArrayLike) -> "PairedSummary":
        values = np.asarray(gains, dtype=float)
        error = float(stats.sem(values)) if len(values) > 1 else 0.0
        skewness = float(stats.skew(values, bias=False)) if len(values) >= LEAST_PATIENTS and error > 1e-9 else 0.0
        return cls(len(values), float(values.mean()), error, skewness)

    @classmethod
    def of_kappas(cls, old: np.ndarray, new: np.ndarray) -> "PairedSummary | None":
        """From each patient's confusion matrices (patients, 4, 4), by the jackknife. None if kappa is undefined."""
        count = len(old)
        gain = float(linear_kappa(new.sum(0)) - linear_kappa(old.sum(0)))
        if math.isnan(gain):
            return None
        without_each = linear_kappa(new.sum(0) - new) - linear_kappa(old.sum(0) - old)
        error = math.sqrt((count - 1) * float(np.nanvar(without_each))) if np.isfinite(without_each).any() else 0.0
        recorded, predicted = (old.sum((0, axis)) / old.sum() for axis in (2, 1))
        by_chance = recorded @ np.abs(np.subtract.outer(range(4), range(4))) @ predicted
        return cls(count, gain, error, step=float(1 / by_chance))


@dataclass(frozen=True)
class Verdict:
    verdict: str
    patients_needed: int | None = None
    """For an inconclusive test: about how many in all would settle it, if the gain stays as it is."""


def noninferiority(summary: PairedSummary, margin: float) -> Verdict:
    """Passed if a loss of `margin` or more can be ruled out at 5 %; failed if a loss of more than it is shown."""
    count, clearance = summary.patients, summary.gain + margin
    # Were the loss really as large as the margin, more patients would have changed grade, and varied with it.
    # Without this term, a few patients who all kept their grade would pass anything.
    variance = summary.standard_error**2 + summary.step * max(clearance, 0) / count
    if count >= LEAST_PATIENTS:
        if clearance > _critical(count, -summary.skewness) * math.sqrt(variance):
            return Verdict(PASSED)
        if -clearance > _critical(count, summary.skewness) * math.sqrt(variance):
            return Verdict(FAILED)
    if abs(clearance) < 1e-9:
        return Verdict(INCONCLUSIVE)
    needed = count * variance * ((stats.norm.isf(ALPHA) + stats.norm.ppf(POWER)) / clearance) ** 2
    return Verdict(INCONCLUSIVE, max(math.ceil(needed), count + 1, LEAST_PATIENTS))


def _critical(count: int, adverse_skewness: float) -> float:
    """Student's t, widened (Johnson, 1978) where a few patients far on the other side could have been missed."""
    t = float(stats.t.isf(ALPHA, count - 1))
    return t + max(adverse_skewness, 0) * (2 * t**2 + 1) / (6 * math.sqrt(count))
