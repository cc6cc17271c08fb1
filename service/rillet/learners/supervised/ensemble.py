"""The kernel of `auto`: takes each row through the experts, answers, and learns."""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, F64, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import SAMPLE_EVERY, unit
from rillet.learners.supervised.attribution import attribute, note_effects, usual_effect
from rillet.learners.supervised.encoding import (
    Examples,
    count_categories,
    fetch_tokens,
    has_room,
    observe_numbers,
    row_entries,
)
from rillet.learners.supervised.layer import StepSize, descend, faster, finish_batch, weigh
from rillet.learners.supervised.loss import (
    MEAN_TOLERANCE,
    Lesson,
    Miss,
    aim_at,
    judge,
    likeliest,
    loss_for,
    to_probabilities,
)
from rillet.learners.supervised.network import TOLERANCE, finish_net_batch
from rillet.learners.supervised.parts import (
    Parts,
    Scratch,
    clear_new_categories,
    follow_trend,
    leave_trail,
)
from rillet.learners.supervised.plain import (
    BLEND,
    meet_columns,
    score_layers,
    score_plainly,
    start_afresh,
    train_blend,
    train_layers,
)
from rillet.learners.supervised.recent import key_target, read_moves, score_recently, train_recently
from rillet.learners.supervised.referee import (
    PLAIN_ANSWER,
    RECENT_ANSWER,
    REPEAT_KEY,
    REPEAT_LAST,
    STEADY_ANSWER,
    STEADY_FROM,
    WAKE_AT,
    beats_steady,
    close_event,
    is_awake,
    is_sorted,
    labels_are_prompt,
    leader,
    looks_arranged,
    note_class,
    note_lagged_loss,
    rank,
    typical_loss,
)
from rillet.learners.supervised.sgd import (
    IS_STEADY,
    LAGGED_VALUE,
    SPREAD,
    VALUE,
    Settings,
    SgdOutputs,
    begin_event,
    effect_entry,
    is_learned,
    observe_target,
    pace_at,
    scaled_target,
)
from rillet.learners.supervised.stack import reopen
from rillet.learners.supervised.steady import (
    MAX_CROSSES,
    add_crosses,
    is_even_sample,
    judge_lagged,
    sample_rate,
    sample_weight,
    score_steadily,
    train_steadily,
    watch_loss,
)
from rillet.learners.supervised.succession import follows_on, note_changes
from rillet.learners.supervised.trail import (
    LAST_TARGET,
    LAST_VALUE,
    STEPS,
    best_key,
    is_credible,
    is_telling,
    note_numbers,
)
from rillet.learners.supervised.trend import numbers_trend, target_trends
from rillet.learners.supervised.views import Sizes, read_row

_SPREAD_PACE = 0.25
_LOG_SPREAD_LIMIT = 2.5
_SPREAD_CLIP = 8.0
_YOUNG_EVENTS = 1000
"""Until then, every event is in the sample that usual effects come from, and no drift is told."""


class Turn(NamedTuple):
    """What answering one row has found."""

    sizes: Sizes
    terms: int
    """The wide view's inputs, with the crosses."""
    steady_on: int
    """Active units, here and below."""
    plain_on: int
    """0 where the quick experts were not asked."""
    follower_on: int
    moves: int
    key: int
    given: int
    best: int


@inner_kernel(inline="numba")
def _choose(
    parts: Parts,
    settings: Settings,
    use_recent: bool,
    rows: Examples,
    row: int,
    key: int,
    width: int,
) -> tuple[int, int]:
    """While the quick answers are awake: the one to give, and the one that learned rows get."""
    referee, trail, is_regression = parts.referee, parts.recent.trail, settings.is_regression
    fallback, best = _fallback(parts), leader(referee, is_regression, use_recent)
    if fallback == STEADY_ANSWER and not beats_steady(referee, best):
        return fallback, fallback
    by_key = is_telling(trail, parts.known, as_int(key))
    applies = (
        labels_are_prompt(referee)
        and follows_on(parts.changes, trail.columns[:, LAST_VALUE], rows.numbers, row)
        and (is_regression or not looks_arranged(referee.order, max(width, 2), by_key))
    )
    return best if applies else fallback, best


@inner_kernel(inline="llvm")
def _fallback(parts: Parts) -> int:
    is_ready = parts.progress[0].events >= parts.referee.clocks[STEADY_FROM]
    return STEADY_ANSWER if is_ready else PLAIN_ANSWER


@inner_kernel(inline="numba")
def _score(
    parts: Parts,
    settings: Settings,
    use_recent: bool,
    rows: Examples,
    row: int,
    learning: bool,
    awake: bool,
    scratch: Scratch,
) -> Turn:
    wide, deep, is_regression = scratch.wide.inputs, scratch.deep.inputs, settings.is_regression
    known, target_scale, steady = parts.known, parts.target_scale, scratch.steady
    sizes = read_row(
        parts.scales, known, parts.whole_numbers, rows, row, learning, scratch.wide, scratch.deep
    )
    terms = add_crosses(parts.steady, known, wide, sizes, learning)
    fetch_tokens(known, parts.steady.terms, rows, row + 1)
    if learning:
        clear_new_categories(parts, wide, sizes.first_category, terms)
    steady_on = score_steadily(
        parts.steady,
        parts.scales,
        target_scale,
        rows,
        row,
        wide,
        deep,
        sizes,
        terms,
        is_regression,
        steady,
    )
    given = best = _fallback(parts)
    plain_on = follower_on = moves = as_int(0)
    key, trail = as_int(NONE), parts.recent.trail
    if awake or given == PLAIN_ANSWER:
        plain_on = score_plainly(
            parts.plain, wide, deep, sizes, steady.scores, is_regression, scratch.plain
        )
    if awake and use_recent:
        key = best_key(trail, known, wide, sizes)
        moves = read_moves(trail.columns, rows.numbers, row, deep, sizes.deep, scratch.moves)
        plain_scores = scratch.plain.scores[BLEND]
        moves, follower_on = score_recently(
            parts.recent,
            plain_scores,
            key,
            target_scale,
            is_regression,
            scratch.moves,
            moves,
            scratch.recent,
        )
    if awake:
        given, best = _choose(parts, settings, use_recent, rows, row, key, len(steady.scores))
    return Turn(
        sizes, terms, steady_on, plain_on, follower_on, moves, key, as_int(given), as_int(best)
    )


@inner_kernel(inline="numba")
def _scores_of(answer: int, scratch: Scratch) -> F32:
    if answer == STEADY_ANSWER:
        return scratch.steady.scores
    scores: F32 = scratch.plain.scores[BLEND] if answer == PLAIN_ANSWER else scratch.recent.scores
    return scores


@inner_kernel(inline="numba")
def _answer(parts: Parts, settings: Settings, turn: Turn, scratch: Scratch, answer: F64) -> float:
    """Returns a regression's error for this row, against the usual one."""
    referee, trail, values = parts.referee, parts.recent.trail, scratch.values
    if not settings.is_regression:
        # Only the ridge is blind to order, and a file sorted by class has taught no blend.
        is_blind = turn.given == STEADY_ANSWER and parts.steady.ridge.totals[0].solved_weight > 0
        is_blind &= is_sorted(referee.order, len(answer))
        to_probabilities(
            scratch.steady.fitted if is_blind else _scores_of(turn.given, scratch), answer
        )
        return 1.0
    center, scale = parts.target_scale[0].center, unit(parts.target_scale, as_int(0))
    for source in PLAIN_ANSWER, RECENT_ANSWER, STEADY_ANSWER:
        values[source] = center + scale * _scores_of(source, scratch)[0]
    values[REPEAT_LAST] = trail.labels[LAST_TARGET, 0]
    values[REPEAT_KEY] = values[PLAIN_ANSWER] if turn.key == NONE else key_target(trail, turn.key)
    weigh(parts.spread.weights, parts.steady.net.active, turn.steady_on, scratch.gradient)
    spread = math.exp(min(max(scratch.gradient[0], -_LOG_SPREAD_LIMIT), _LOG_SPREAD_LIMIT))
    answer[VALUE], answer[SPREAD] = values[turn.given], spread
    answer[IS_STEADY], answer[LAGGED_VALUE] = turn.given == STEADY_ANSWER, np.nan
    if turn.given == PLAIN_ANSWER:
        answer[SPREAD] *= typical_loss(referee, turn.given) / typical_loss(referee, turn.best)
    return spread


@inner_kernel(inline="numba")
def _explain(
    parts: Parts,
    settings: Settings,
    turn: Turn,
    rows: Examples,
    row: int,
    scratch: Scratch,
    out: SgdOutputs,
) -> None:
    gradient, effects = scratch.gradient, scratch.effects[: row_entries(rows, row)]
    score = likeliest(out.values[row], len(gradient))
    scale = unit(parts.target_scale, as_int(0)) if settings.is_regression else 1.0
    aim_at(score, gradient)
    attribute(
        parts.steady, scratch.wide, scratch.deep, turn.sizes, turn.steady_on, gradient, effects
    )
    for at in range(len(effects)):
        usual = usual_effect(parts.usual_effects, rows, row, score, at)
        out.effects[effect_entry(rows, row, at)] = scale * (effects[at] - usual)
    of_labels = 0.0
    if turn.given not in (PLAIN_ANSWER, STEADY_ANSWER):
        for at in range(len(gradient)):
            of_labels += gradient[at] * (
                scratch.recent.scores[at] - scratch.plain.scores[BLEND, at]
            )
        if settings.is_regression:
            of_labels = scratch.values[turn.given] - scratch.values[PLAIN_ANSWER]
    out.effects[len(out.effects) - len(out.values) + row] = of_labels


@inner_kernel(inline="llvm")
def _lesson(
    parts: Parts, settings: Settings, target: float, answer: int, scratch: Scratch
) -> Lesson:
    typical, is_regression = typical_loss(parts.referee, as_int(answer)), settings.is_regression
    # A quick answer that gave a rare, huge target its due would be thrown by each.
    tolerance = (
        0.0 if settings.is_median else MEAN_TOLERANCE if answer == STEADY_ANSWER else TOLERANCE
    )
    return Lesson(
        target, is_regression, tolerance, typical, scratch.probabilities, scratch.gradient
    )


@inner_kernel(inline="numba")
def _train_quick(
    parts: Parts,
    settings: Settings,
    turn: Turn,
    rows: Examples,
    row: int,
    target: float,
    pace: StepSize,
    awake: bool,
    scratch: Scratch,
) -> None:
    """While they are asleep, only the two that the steady answer has averages of."""
    wide, deep, sizes, work = scratch.wide.inputs, scratch.deep.inputs, turn.sizes, scratch.plain
    plain, trail, events = parts.plain, parts.recent.trail, int(parts.progress[0].events)
    follows = turn.follower_on and not rows.late
    if follows:
        lesson = _lesson(parts, settings, target, RECENT_ANSWER, scratch)
        scratch.losses[RECENT_ANSWER] = train_recently(
            parts.recent, scratch.moves, turn.moves, turn.follower_on, lesson, pace, scratch.recent
        )
    lesson = _lesson(
        parts, settings, target, PLAIN_ANSWER if turn.plain_on else STEADY_ANSWER, scratch
    )
    on = turn.plain_on or score_layers(plain, wide, deep, sizes, work)
    train_layers(plain, wide, deep, sizes, on, lesson, pace, events, work)
    if turn.plain_on:
        scratch.losses[PLAIN_ANSWER] = train_blend(plain, lesson, pace.weight, events, work)
    if awake and not rows.late:
        label, inverse_scale = rows.targets[row], parts.target_scale[0].inverse_scale
        if follows and (not settings.is_regression or is_credible(trail, label, inverse_scale)):
            leave_trail(trail, parts.known, wide, sizes, label, lesson, work.scores[BLEND])
        note_changes(parts.changes, trail.columns[:, LAST_VALUE], rows.numbers, row)
        note_numbers(trail.columns, rows.numbers, row)
        rank(parts.referee, scratch.losses, settings, bool(follows), events)


@inner_kernel(inline="numba")
def _train(
    parts: Parts,
    settings: Settings,
    turn: Turn,
    rows: Examples,
    row: int,
    target: float,
    pace: StepSize,
    awake: bool,
    scratch: Scratch,
    answer: F64,
) -> bool:
    """Returns whether the stream has drifted."""
    steady, work, referee, wide = parts.steady, scratch.steady, parts.referee, scratch.wide.inputs
    events = int(parts.progress[0].events)
    lesson = _lesson(parts, settings, target, STEADY_ANSWER, scratch)
    miss = judge(work.scores, lesson, np.inf)
    scratch.losses[STEADY_ANSWER] = loss_for(work.scores, miss, lesson)
    bits = mix(mix(np.uint64(settings.seed)) + np.uint64(events))
    share = sample_weight(steady.status[0], miss.size, bits)
    if share:
        loss = judge_lagged(
            steady,
            parts.target_scale,
            wide,
            turn.terms,
            lesson,
            share * pace.weight / sample_rate(steady.status[0]),
            work,
        )
        note_lagged_loss(referee, loss, share, settings, events)
        if settings.is_regression and is_even_sample(steady.status[0], bits):
            own = parts.target_scale[0]
            answer[LAGGED_VALUE] = (
                own.center + unit(parts.target_scale, as_int(0)) * work.lagged_blend[0]
            )
    if share or turn.plain_on:
        weight = pace.weight * (1.0 if turn.plain_on else share)
        sampled_pace = StepSize(pace.rate, pace.l2, pace.share, weight)
        _train_quick(parts, settings, turn, rows, row, target, sampled_pace, awake, scratch)
    train_steadily(
        steady,
        parts.target_scale,
        rows,
        row,
        wide,
        turn.terms,
        lesson,
        pace.weight,
        share * pace.weight,
        bits,
        work,
    )
    has_drifted = close_event(referee, scratch.losses[STEADY_ANSWER], rows.late, events)
    has_drifted |= watch_loss(steady, scratch.losses[STEADY_ANSWER], settings.is_regression)
    if has_drifted:
        start_afresh(parts.plain)
        reopen(parts.recent.stack)
    if referee.clocks[WAKE_AT] == events:  # The last values are stale after a rest.
        for column in range(len(parts.recent.trail.columns)):
            parts.recent.trail.columns[column, STEPS] = 0
    return has_drifted


@inner_kernel(inline="numba")
def _learn(
    parts: Parts,
    settings: Settings,
    turn: Turn,
    rows: Examples,
    row: int,
    weight: float,
    spread: float,
    awake: bool,
    scratch: Scratch,
    answer: F64,
) -> bool:
    scales, target_scale, gradient = parts.scales, parts.target_scale, scratch.gradient
    events, label = int(parts.progress[0].events), rows.targets[row]
    sampled = events % SAMPLE_EVERY == 0
    if sampled or events < _YOUNG_EVENTS:
        score = (events // SAMPLE_EVERY if sampled else events) % len(gradient)
        effects = scratch.effects[: row_entries(rows, row)]
        aim_at(score, gradient)
        attribute(
            parts.steady, scratch.wide, scratch.deep, turn.sizes, turn.steady_on, gradient, effects
        )
        note_effects(parts.usual_effects, scales, rows, row, score, effects)
    pace, target, trends = pace_at(settings, events, weight), label, False
    if settings.is_regression:
        foretold = _scores_of(PLAIN_ANSWER if turn.plain_on else STEADY_ANSWER, scratch)[0]
        trends = target_trends(target_scale, label, float(foretold))
        trends = trends and numbers_trend(scales, rows.numbers, row, sampled)
        if not trends:
            observe_target(target_scale, label, events)
        target = scaled_target(target_scale, label)
        for at in range(len(scratch.values)):
            scratch.losses[at] = abs(scaled_target(target_scale, scratch.values[at]) - target)
        ratio = scratch.losses[turn.given] / (spread * typical_loss(parts.referee, turn.given))
        gradient[0] = 1 - min(ratio, _SPREAD_CLIP)
        active, slowly = parts.steady.net.active, faster(pace, _SPREAD_PACE)
        descend(parts.spread, active, turn.steady_on, gradient, Miss(1.0, 1.0, 1.0), slowly)
    else:
        note_class(parts.referee.order, label, events)
    has_drifted = _train(parts, settings, turn, rows, row, target, pace, awake, scratch, answer)
    meet_columns(parts.plain.net.first.weights, scales, rows.numbers, row, settings.seed)
    if trends:
        follow_trend(parts, rows, row, sampled)
    else:
        observe_numbers(scales, rows.numbers, row, sampled)
    count_categories(parts.known.counts, scratch.wide.inputs, turn.sizes.first_category, turn.terms)
    if settings.batch_size > 1 and events % settings.batch_size == 0:
        finish_batch(parts.plain.linear)
        finish_batch(parts.spread)
        finish_net_batch(parts.plain.net)
        finish_net_batch(parts.recent.follower)
    return has_drifted and events > _YOUNG_EVENTS


@kernel
def run_ensemble(
    parts: Parts,
    settings: Settings,
    use_recent: bool,
    rows: Examples,
    start: int,
    scratch: Scratch,
    out: SgdOutputs,
) -> int:
    """Returns the next row, early if it needs room or the lagged experts are due to change."""
    status = parts.steady.status[0]
    for row in range(start, len(out.values)):
        tokens = rows.tokens.starts[row + 1] - rows.tokens.starts[row]
        crosses = MAX_CROSSES if tokens > 1 else 0
        if len(rows.targets) and not has_room(parts.known.ids, row_entries(rows, row) + crosses):
            return row
        events = int(parts.progress[0].events)
        awake = is_awake(parts.referee, events)
        turn = _score(parts, settings, use_recent, rows, row, is_learned(rows, row), awake, scratch)
        spread = _answer(parts, settings, turn, scratch, out.values[row])
        if len(out.effects):
            _explain(parts, settings, turn, rows, row, scratch, out)
        weight = begin_event(parts.progress, rows, row)
        if weight:
            out.drifted[row] = _learn(
                parts, settings, turn, rows, row, weight, spread, awake, scratch, out.values[row]
            )
            if status.age >= status.due:
                return row + 1
    return len(out.values)
