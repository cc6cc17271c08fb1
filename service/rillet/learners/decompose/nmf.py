"""Online non-negative matrix factorisation (Mairal, Bach, Ponce and Sapiro, 2010).

Each event is coded against the current parts by coordinate descent. Sums of code times code and
event times code stand in for the events, and the parts are refitted to them every few events.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import Field

from rillet.events.schema import Schema
from rillet.kernels import F64, kernel
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.learners.common.scaling import ratio
from rillet.learners.common.schedule import solves_are_slow
from rillet.learners.common.vectors import Rows, stop_after
from rillet.learners.decompose.base import (
    MAX_COMPONENTS,
    Decomposition,
    Projections,
    combined,
    keyed,
)
from rillet.learners.spec import Purpose, Spec
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import FIXED, Count, Stored, require

MAX_CODING_SWEEPS, USUAL_SWEEPS = 100, 5
CODING_TOLERANCE = 1e-9
"""Coding stops at a sweep that explains under this share of the event's squared length."""
FITTING_SWEEPS = 8
FORGETTING = 6
"""Early events were coded against poor parts, so the n-th counts as n to this power."""
GROWTH = 1 / 48
"""A fit falls each time the stream has grown by this share."""
MAX_GAP = 1024
IDLE = 1e-9
"""A part with under this share of the squared codes starts again from an event."""
FITTED_TOGETHER = 128
"""Slots whose loadings are fitted side by side, in vector lanes."""
FIXED_FIT_S, LOADING_S, PRODUCT_S = 0.0001, 2e-8, 1e-9
"""Roughly what a fit takes: in any case, for each loading, and for each loading times k."""


class NmfSpec(Spec):
    k: int = Field(8, ge=1, le=MAX_COMPONENTS, description="Number of components.")
    sparsity: float = Field(
        0, ge=0, le=0.9, description="L1 penalty on components, relative to the event's length."
    )

    def event_schema(self, purpose: Purpose) -> Schema:
        return replace(super().event_schema(purpose), non_negative=True)


class Parts(NamedTuple):
    basis: F64
    """A column for each part, of length 1, or 0 until there is an event to start it from."""
    overlaps: F64
    """The products of the columns."""
    means: F64
    """Of the events, and then the mean's squared length."""


class Sums(NamedTuple):
    """Weighted, over the events so far."""

    code_products: F64
    event_products: F64
    events: F64


@kernel
def _code(
    parts: Parts, sparsity: float, rows: Rows, first: int, answers: Projections, pull: F64
) -> None:
    """`pull` holds each part's product with what the code does not yet explain."""
    basis, overlaps, means = parts
    for answer in range(len(answers.error)):
        row, code = first + answer, answers.components[answer]
        squares, from_mean = 0.0, means[-1]
        for part in range(len(code)):
            pull[part] = 0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            slot, value = rows.slots[at], rows.values[at]
            if slot < len(basis):
                squares += value * value
                from_mean += value * (value - 2 * means[slot])
                loadings = basis[slot]
                for part in range(len(code)):
                    pull[part] += value * loadings[part]
        penalty, left = sparsity * np.sqrt(squares), squares
        for _ in range(MAX_CODING_SWEEPS):
            progress = 0.0
            for part in range(len(code)):
                step = max(pull[part] - penalty, -code[part])
                if step != 0:
                    code[part] += step
                    left -= step * (2 * pull[part] - step)
                    progress += step * step
                    overlap = overlaps[part]
                    for other in range(len(code)):
                        pull[other] -= step * overlap[other]
            if progress <= CODING_TOLERANCE * squares:
                break
        answers.error[answer], answers.ready[answer] = np.sqrt(max(left, 0.0)), True
        answers.baseline_error[answer] = np.sqrt(max(from_mean, 0.0))


@kernel
def _add(sums: Sums, weight: float, rows: Rows, first: int, codes: F64) -> tuple[float, int]:
    """Returns the total weight and the events added."""
    events = 0
    for answer in range(len(codes)):
        row, code = first + answer, codes[answer]
        if rows.weights[row] == 0:
            continue
        weight += rows.weights[row]
        events += 1
        for part in range(len(code)):
            weighted, products = rows.weights[row] * code[part], sums.code_products[part]
            for other in range(len(code)):
                products[other] += weighted * code[other]
        for at in range(rows.starts[row], rows.starts[row + 1]):
            slot, weighted = rows.slots[at], rows.weights[row] * rows.values[at]
            sums.events[slot] += weighted
            products = sums.event_products[slot]
            for part in range(len(code)):
                products[part] += weighted * code[part]
    return weight, events


@kernel(reorders_sums=True)
def _fit(loadings: F64, code_products: F64, event_products: F64, pulls: F64) -> None:
    """Coordinate descent on each slot's loadings. Tables have a row for each part."""
    parts, width = loadings.shape
    for first in range(0, width, len(pulls)):
        stop = min(first + len(pulls), width)
        for _ in range(FITTING_SWEEPS):
            for part in range(parts):
                products = code_products[part]
                if products[part] <= 0:
                    continue
                own, wanted = loadings[part, first:stop], event_products[part, first:stop]
                for slot in range(len(own)):
                    pulls[slot] = wanted[slot]
                for other in range(parts):
                    product, others = products[other], loadings[other, first:stop]
                    for slot in range(len(own)):
                        pulls[slot] -= product * others[slot]
                for slot in range(len(own)):
                    own[slot] = max(own[slot] + pulls[slot] / products[part], 0.0)


class Nmf(Decomposition[NmfSpec]):
    kind = "nmf"
    spec_type = NmfSpec
    examples = ({"k": 3}, {"k": 5, "sparsity": 0.1})

    stored = Stored(
        {
            "fitted_at": Count,
            "parts.{basis,means}": "*",
            "parts.overlaps": FIXED,
            "sums.code_products": FIXED,
            "sums.{event_products,events}": "room",
        }
    )

    def __init__(self, spec: NmfSpec) -> None:
        super().__init__(spec)
        k = spec.k
        self.fitted_at = 0
        self.parts = Parts(np.zeros((0, k)), np.zeros((k, k)), np.zeros(1))
        self.sums = Sums(np.zeros((k, k)), np.zeros((0, k)), np.zeros(0))

    def loaded(self) -> None:
        super().loaded()
        require(
            len(self.parts.means) - 1 == len(self.parts.basis) <= self.slots.table.size, "parts"
        )

    def cost(self, extent: Extent) -> Cost:
        k, width = self.spec.k, max(self.slots.table.size, extent.columns)
        products = extent.rows * k * k * USUAL_SWEEPS + extent.values * k
        fitting_s = extent.rows / MAX_GAP * width * k * (LOADING_S + PRODUCT_S * k)
        seconds = super().cost(extent).seconds + products * PRODUCT_S + fitting_s
        return Cost(seconds, 16 * k * (width - self.slots.table.size))

    def is_slow(self, rows: int) -> bool:
        k = self.spec.k
        fit_s = FIXED_FIT_S + self.slots.table.size * k * (LOADING_S + PRODUCT_S * k)
        return solves_are_slow(self.events + rows, self.due, GROWTH, fit_s)

    def _answer(self, rows: Rows, first: int, stop: int) -> Projections:
        answers = Projections.blank(stop - first, self.spec.k)
        if len(self.parts.basis):
            _code(
                self.parts, float(self.spec.sparsity), rows, first, answers, np.empty(self.spec.k)
            )
        return answers

    def _rebuilt(self, components: F64) -> F64:
        return combined(components, self.parts.basis)

    def _next_stop(self, rows: Rows, first: int) -> int:
        return stop_after(rows.weights, first, self.due - self.events)

    def _absorb(
        self, rows: Rows, first: int, stop: int, answers: Projections, fields: list[str]
    ) -> None:
        width = int(rows.widths[stop - 1])
        if width > len(self.sums.events):
            code_products, *by_slot = self.sums
            self.sums = Sums(code_products, *(grown(array, roomy(width)) for array in by_slot))
        self.weight, events = _add(self.sums, self.weight, rows, first, answers.components)
        self.events += events
        if self.events == self.due:
            latest, entries = np.zeros(width), slice(rows.starts[stop - 1], rows.starts[stop])
            latest[rows.slots[entries]] = rows.values[entries]
            self._refit(latest, answers.components[-1])

    def _refit(self, latest: F64, latest_code: F64) -> None:
        width = len(latest)
        code_products, event_products, totals = self.sums
        loadings = grown(self.parts.basis, width).T.copy()
        _fit(loadings, code_products, event_products[:width].T.copy(), np.empty(FITTED_TOGETHER))
        lengths = np.linalg.norm(loadings, axis=1)
        strengths = code_products.diagonal() * lengths**2
        if strengths.min() <= IDLE * strengths.sum():
            idle = int(strengths.argmin())
            lengths[idle] = 0
            loadings[idle] = np.maximum(latest - latest_code @ loadings, 0)
        basis = ratio(loadings, np.linalg.norm(loadings, axis=1, keepdims=True)).T.copy()
        kept = (self.fitted_at / self.events) ** FORGETTING
        code_products *= kept * np.outer(lengths, lengths)
        event_products *= kept * lengths
        means = totals[:width] / self.weight
        self.parts = Parts(basis, basis.T @ basis, np.append(means, means @ means))
        self.fitted_at = self.events
        self.due = self.events + min(max(int(GROWTH * self.events), 1), MAX_GAP)

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        answers, codes = super().render(outputs, fields), outputs["components"]
        strongest = zip(codes.argmax(axis=1).tolist(), codes.max(axis=1).tolist(), strict=True)
        for answer, (cluster, strength) in zip(answers, strongest, strict=True):
            answer["cluster"] = cluster if strength else None
        return answers

    def summary(self, fields: list[str]) -> Json:
        basis, strengths = self.parts.basis, self.sums.code_products.diagonal()
        layout = self._layout(fields, len(basis))
        described = zip(ratio(strengths, strengths.sum()).tolist(), basis.T, strict=True)
        return {
            "ready": bool(len(basis)),
            "components": [
                {"share": share, "loadings": keyed(loadings, layout)}
                for share, loadings in described
            ],
            "slots_full": self.slots.is_full,
        }
