"""Training against the clock."""

import time
from collections.abc import Callable
from typing import Any


def train_for(job: dict[str, Any], step: Callable[[float], int], save: Callable[[float], None]) -> list[dict]:
    """Call `step` with the share of the time that is spent, and `save` at each of the job's minutes.

    The clock has run since the process was started. `step` gives the number of slices that it trained on.
    """
    marks, slices, stepping = [], 0, time.time()
    for minute in job["minutes"]:
        while (spent := time.time() - job["started"]) < 60 * minute:
            slices += step(spent / 60 / job["minutes"][-1])
        save(minute)
        speed = round(slices / (time.time() - stepping), 1)
        marks.append({"minute": minute, "seconds": round(spent, 1), "slices_per_second": speed})
        print(marks[-1], flush=True)
    return marks
