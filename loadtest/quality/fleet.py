"""Generated fleets of hosts, healthy and with faults, and the median of three weeks as a peer."""

from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

HOUR, DAY, WEEK = 3600, 86_400, 604_800
WEEKS, UNCOUNTED_WEEKS = 5, 3
ZONE = ZoneInfo("Europe/Berlin")
START = datetime(2024, 3, 4, tzinfo=ZONE).timestamp()
"""A Monday. Summer time begins at the end of the fourth week."""
FAULTS = "shift", "drop", "leak", "flat", "missed peak", "missed job", "noise", "silence"
PROMPT_FAULTS, PROMPT_S = ("shift", "drop"), 1800
COUNTER_SHARE, JOB_SHARE = 0.03, 0.3


class Style(NamedTuple):
    step_s: int = 300
    shape: str = "ramps"
    correlation: float = 0.6
    """Of the noise, over five minutes."""
    noise: str = "normal"
    first_day: int = 0
    """After Monday."""
    weekend: tuple[int, ...] = (5, 6)
    is_varied: bool = False
    """Whether load grows, differs from day to day, and has a weekly job."""


class Host(NamedTuple):
    values: np.ndarray
    """NaN while it is silent."""
    fault: str = ""
    start: float = 0
    stop: float = 0


class Fleet(NamedTuple):
    times: np.ndarray
    offsets: np.ndarray
    hosts: list[Host]


def _load(shape, hours, random):
    """From 0 at night to 1 at the peak."""
    opens, closes = random.uniform(7, 10), random.uniform(16, 19)
    if shape == "steps":
        return 1.0 * ((hours >= round(opens * 2) / 2) & (hours < round(closes * 2) / 2))
    if shape == "bell":
        return np.sin(np.pi * np.clip((hours - opens + 1) / (closes - opens + 2), 0, 1))
    width = random.uniform(0.25, 0.8)
    lunch = 0.25 * np.exp(-(((hours - 12.5) / 0.7) ** 2))
    return expit((hours - opens) / width) * expit((closes - hours) / width) - lunch


def _noise(style, size, random):
    carried = style.correlation ** (style.step_s / 300)
    shocks = (
        random.standard_t(5, size) / 1.29 if style.noise == "heavy" else random.normal(size=size)
    )
    return lfilter([np.sqrt(1 - carried**2)], [1, -carried], shocks)


def _host(style, times, local, fault, random):
    hours, days = local % DAY / HOUR, local // DAY
    is_workday = ~np.isin((days + 3) % 7, style.weekend)
    sigma = 10 ** random.uniform(-1, 2)
    base, swing = sigma * random.uniform(12, 40), sigma * random.uniform(12, 40)
    load = (
        swing * _load(style.shape, hours, random) * np.where(is_workday, 1, random.uniform(0, 0.3))
    )
    if style.is_varied:
        load *= random.normal(1, 0.03, 7 * WEEKS + 2)[(days - days[0]).astype(int)]
        load += sigma * random.uniform(0, 0.5) * (times - times[0]) / DAY
        is_weekly = (days % 7 == random.integers(7)) & (hours // 1 == random.integers(20, 24))
        base += is_weekly * sigma * random.uniform(10, 30) * (random.random() < JOB_SHARE)
    sigmas = sigma * (
        (base + load) / base if style.noise == "proportional" else np.ones(len(times))
    )
    noise = sigmas * _noise(style, len(times), random)
    job_starts = random.integers(HOUR // style.step_s, 5 * HOUR // style.step_s) * style.step_s
    job_s = max(random.choice([60, 300, 900, 1800, 3600]), style.step_s)
    is_running = (local % DAY >= job_starts) & (local % DAY < job_starts + job_s)
    has_job = fault == "missed job" or random.random() < JOB_SHARE
    job = has_job * is_running * sigma * random.uniform(12, 50)
    values = base + load + job + noise
    if not fault:
        return Host(values)

    is_open = (times > times[0] + UNCOUNTED_WEEKS * WEEK + DAY) & (times < times[-1] - 2 * DAY)
    if fault.startswith("missed"):
        is_chosen = days == random.choice(days[is_open & is_workday & is_running])
        lasting = is_chosen & (
            is_running if fault == "missed job" else load > load[is_chosen].min() + sigma
        )
    else:
        start = random.choice(times[is_open])
        lasting = (times >= start) & (
            times < start + {"leak": DAY, "noise": 6 * HOUR}.get(fault, 3 * HOUR)
        )
    first, last = np.flatnonzero(lasting)[[0, -1]]
    faulty = {
        "shift": values + 6 * sigmas * random.choice([-1, 1]),
        "drop": 0.0,
        "leak": values + 20 * sigma * (times - times[first]) / DAY,
        "flat": values[first],
        "missed peak": values - load + load[first - 1],
        "missed job": values - job,
        "noise": values + 2 * noise,
        "silence": np.nan,
    }
    return Host(np.where(lasting, faulty[fault], values), fault, times[first], times[last])


def fleet(style, healthy, faulty, seed):
    """So many healthy hosts, a few of them sparse error counts, and `faulty` with each fault."""
    random = np.random.default_rng(seed)
    times = START + style.first_day * DAY + np.arange(0, WEEKS * WEEK, style.step_s)
    moments = (datetime.fromtimestamp(time, UTC).astimezone(ZONE) for time in times.tolist())
    offsets = np.array([moment.utcoffset().total_seconds() for moment in moments])
    counters = round(COUNTER_SHARE * healthy)
    rates = 10 ** random.uniform(-2.5, -0.3, counters)
    hosts = [Host(random.poisson(rate, len(times)).astype(float)) for rate in rates]
    faults = [""] * (healthy - counters) + [*FAULTS] * faulty
    hosts += [_host(style, times, times + offsets, fault, random) for fault in faults]
    return Fleet(times, offsets, hosts)


def median_pages(fleet, host):
    """When a value has been 4 sigmas from the median of the last three weeks, 3 times running."""
    local = fleet.times + fleet.offsets
    counted = np.flatnonzero(local >= local[0] + UNCOUNTED_WEEKS * WEEK)
    earlier = [np.searchsorted(local, local[counted] - weeks * WEEK) for weeks in (1, 2, 3)]
    misses = host.values[counted] - np.ma.median(np.ma.masked_invalid(host.values[earlier]), axis=0)
    misses = np.abs(misses.filled(np.nan))
    sigma = 1.4826 * np.nanmedian(misses) or np.nanstd(host.values)
    in_a_row = np.convolve(misses > 4 * sigma, np.ones(3))[: len(misses)] == 3
    return fleet.times[counted][in_a_row & ~np.roll(in_a_row, 1)]


def tally(fleet, pages):
    """Given when each host paged: false pages a day for 200 healthy hosts, the share of each fault
    that was caught, and the pages for each that was."""
    counted_from = fleet.times[0] + UNCOUNTED_WEEKS * WEEK
    false, caught, repeats = [], {fault: [] for fault in FAULTS}, []
    for host, times in zip(fleet.hosts, map(np.array, pages), strict=True):
        if not host.fault:
            false.append(np.count_nonzero(times >= counted_from))
            continue
        during = times[(times >= host.start) & (times <= host.stop + PROMPT_S)]
        deadline = host.start + PROMPT_S if host.fault in PROMPT_FAULTS else np.inf
        caught[host.fault].append(bool((during <= deadline).any()))
        repeats += [len(during)] if len(during) else []
    rate = 200 * np.mean(false) / (7 * (WEEKS - UNCOUNTED_WEEKS))
    return rate, {fault: np.mean(hits) for fault, hits in caught.items()}, np.mean(repeats)
