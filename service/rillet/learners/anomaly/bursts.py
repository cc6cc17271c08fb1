"""Short excursions that a series makes again and again, at no set time, and that are no fault."""

import math

from rillet.kernels import inner_kernel
from rillet.learners.anomaly.tracking import Step
from rillet.state.records import RecordArray

UP, DOWN, LENGTH = range(3)
"""The sizes of a burst: its peak on each side, and its longest run of events."""
BURST_SIGMAS = 3.5
MAX_BURST_EVENTS, GAP_EVENTS, RUN_GAP = 20, 6, 3
ROUTINE_SIGMAS, NOISE_SIGMAS = 2.5, 3.0
"""The second highest recent burst counts as the former, once the latter are taken off as noise."""
LENGTH_MARGIN = 1.5


@inner_kernel(inline="llvm")
def beyond_routine(track: RecordArray, miss: float, sigmas: float) -> float:
    """The miss in sigmas, but no more than it is beside the series' routine bursts."""
    peak = track.second_burst[UP if miss > 0 else DOWN]
    if not peak or track.burst_run > LENGTH_MARGIN * track.second_burst[LENGTH] + 1:
        return sigmas
    routine = peak - NOISE_SIGMAS * math.sqrt(track.residual_variance)
    if abs(sigmas) * routine <= ROUTINE_SIGMAS * abs(miss):
        return sigmas
    return float(ROUTINE_SIGMAS * miss / routine)


@inner_kernel(inline="llvm")
def learn_bursts(track: RecordArray, step: Step, is_faulty: bool, fade: float) -> None:
    """A burst counts once it is over, and only if it was short."""
    burst, first, second = track.burst, track.first_burst, track.second_burst
    if abs(step.departure_sigmas) > BURST_SIGMAS:
        side = UP if step.departure > 0 else DOWN
        track.burst_run, track.burst_gap = min(track.burst_run + 1, 255), 0
        burst[side] = max(burst[side], abs(step.departure))
        burst[LENGTH] = max(burst[LENGTH], track.burst_run)
    elif burst[LENGTH]:
        track.burst_gap = min(track.burst_gap + 1, GAP_EVENTS)
        track.burst_run *= track.burst_gap < RUN_GAP
    is_over = track.burst_gap == GAP_EVENTS and not is_faulty
    is_short = burst[LENGTH] <= MAX_BURST_EVENTS
    for size in UP, DOWN, LENGTH:
        first[size] *= 1 - fade
        second[size] *= 1 - fade
        if is_over:
            second[size] = max(second[size], min(first[size], burst[size] * is_short))
            first[size], burst[size] = max(first[size], burst[size] * is_short), 0.0
    track.burst_gap *= not is_over
