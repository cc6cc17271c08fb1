"""The kernel of `auto`: takes each row through the experts, answers, and learns."""

import math

from rillet.kernels import as_int, kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import SAMPLE_EVERY, unit
from rillet.learners.supervised.attribution import attribute, note_effects, usual_effect
from rillet.learners.supervised.encoding import (
    Examples,
    count_categories,
    fetch_tokens,
    has_room,
    observe_numbers,
)
from rillet.learners.supervised.layer import descend, faster, finish_batch, weigh
from rillet.learners.supervised.loss import Lesson, Miss, aim_at, likeliest, to_probabilities
from rillet.learners.supervised.network import finish_net_batch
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
    score_plainly,
    start_afresh,
    train_plainly,
)
from rillet.learners.supervised.recent import key_target, read_moves, score_recently, train_recently
from rillet.learners.supervised.referee import (
    PLAIN_ANSWER,
    RECENT_ANSWER,
    REPEAT_KEY,
    REPEAT_LAST,
    WAKE_AT,
    close_event,
    is_awake,
    labels_are_prompt,
    leader,
    looks_arranged,
    note_class,
    rank,
    typical_loss,
)
from rillet.learners.supervised.sgd import (
    Settings,
    SgdOutputs,
    begin_event,
    effect_entry,
    observe_target,
    pace_at,
    scaled_target,
)
from rillet.learners.supervised.stack import reopen
from rillet.learners.supervised.trail import (
    LAST_TARGET,
    STEPS,
    best_key,
    follows_on,
    is_credible,
    is_telling,
    note_numbers,
)
from rillet.learners.supervised.trend import numbers_trend, target_trends
from rillet.learners.supervised.views import read_row

_SPREAD_PACE = 0.25
_LOG_SPREAD_LIMIT = 2.5
_SPREAD_CLIP = 8.0
_YOUNG_EVENTS = 1000
"""Until then, every event is in the sample that usual effects come from."""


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
    """Returns the row that there was no room for, or the count of rows."""
    scales, known, whole_numbers, target_scale, progress, plain, recent, referee = parts[:8]
    wide, deep, moves, _, work, recent_work, probabilities, gradient, values, losses = scratch
    numbers, trail, is_regression = rows.numbers, recent.trail, settings.is_regression
    plain_scores, width = work.scores[BLEND], len(gradient)
    for row in range(start, len(out.values)):
        entries = numbers.starts[row + 1] - numbers.starts[row]
        entries += rows.tokens.starts[row + 1] - rows.tokens.starts[row]
        if len(rows.targets) and not has_room(known.ids, entries):
            return row
        awake = use_recent and is_awake(referee, int(progress[0].events))
        weight = begin_event(progress, rows, row)
        sizes = read_row(scales, known, whole_numbers, rows, row, weight > 0, wide, deep)
        fetch_tokens(known, plain.linear, rows, row + 1)
        if weight:
            clear_new_categories(plain.linear, trail.keys, known.counts, wide.inputs, sizes)

        # Answer.
        on = score_plainly(plain, wide.inputs, deep.inputs, sizes, is_regression, work)
        best = given = PLAIN_ANSWER
        key = count = follower_on = 0
        if awake:
            key = best_key(trail, known, wide.inputs, sizes)
            count = read_moves(trail.columns, numbers, row, deep.inputs, sizes.deep, moves)
            count, follower_on = score_recently(
                recent, plain_scores, key, target_scale, is_regression, moves, count, recent_work
            )
            best = leader(referee, is_regression)
            by_key = is_telling(trail, known, as_int(key))
            if (
                labels_are_prompt(referee)
                and follows_on(trail.columns, scales, numbers, row)
                and (is_regression or not looks_arranged(referee.order, max(width, 2), by_key))
            ):
                given = best
        answer, scale, spread = out.values[row], 1.0, 1.0
        scores = plain_scores if given == PLAIN_ANSWER else recent_work.scores
        if is_regression:
            scale = unit(target_scale, as_int(0))
            values[PLAIN_ANSWER] = target_scale[0].center + scale * plain_scores[0]
            if awake:
                values[RECENT_ANSWER] = target_scale[0].center + scale * recent_work.scores[0]
                values[REPEAT_LAST] = trail.labels[LAST_TARGET, 0]
                values[REPEAT_KEY] = values[PLAIN_ANSWER] if key == NONE else key_target(trail, key)
            weigh(parts.spread.weights, plain.net.active, on, gradient)
            spread = math.exp(min(max(gradient[0], -_LOG_SPREAD_LIMIT), _LOG_SPREAD_LIMIT))
            answer[0] = values[given]
            answer[1] = spread * typical_loss(referee, given) / typical_loss(referee, best)
        else:
            to_probabilities(scores, answer)

        # Explain.
        effects = scratch.effects[:entries]
        if len(out.effects):
            score = likeliest(answer, width)
            aim_at(score, gradient)
            attribute(plain, wide, deep, sizes, on, gradient, effects)
            for at in range(entries):
                usual = usual_effect(parts.usual_effects, rows, row, score, at)
                out.effects[effect_entry(rows, row, at)] = scale * (effects[at] - usual)
            of_labels = 0.0
            for at in range(width):
                of_labels += gradient[at] * (scores[at] - plain_scores[at])
            if is_regression:
                of_labels = values[given] - values[PLAIN_ANSWER]
            out.effects[len(out.effects) - len(out.values) + row] = of_labels
        if not weight:
            continue

        # Learn.
        events, label = int(progress[0].events), rows.targets[row]
        sampled = events % SAMPLE_EVERY == 0
        if sampled or events < _YOUNG_EVENTS:
            score = (events // SAMPLE_EVERY if sampled else events) % width
            aim_at(score, gradient)
            attribute(plain, wide, deep, sizes, on, gradient, effects)
            note_effects(parts.usual_effects, scales, rows, row, score, effects)
        pace, target, trends = pace_at(settings, events, weight), label, False
        if is_regression:
            trends = target_trends(target_scale, label, float(plain_scores[0]))
            trends = trends and numbers_trend(scales, numbers, row, sampled)
            if not trends:
                observe_target(target_scale, label, events)
            target = scaled_target(target_scale, label)
            for at in range(len(values)):
                losses[at] = abs(scaled_target(target_scale, values[at]) - target)
            ratio = losses[given] / (spread * typical_loss(referee, given))
            gradient[0] = 1 - min(ratio, _SPREAD_CLIP)
            slowly = faster(pace, _SPREAD_PACE)
            descend(parts.spread, plain.net.active, on, gradient, Miss(1.0, 1.0, 1.0), slowly)
        else:
            note_class(referee.order, label, events)
        follow = awake and not rows.late
        if follow:
            typical = typical_loss(referee, as_int(RECENT_ANSWER))
            lesson = Lesson(target, is_regression, typical, probabilities, gradient)
            losses[RECENT_ANSWER] = train_recently(
                recent, moves, count, follower_on, lesson, pace, recent_work
            )
        typical = typical_loss(referee, as_int(PLAIN_ANSWER))
        lesson = Lesson(target, is_regression, typical, probabilities, gradient)
        losses[PLAIN_ANSWER] = train_plainly(
            plain, wide.inputs, deep.inputs, sizes, on, lesson, pace, events, work
        )
        if follow:
            if not is_regression or is_credible(trail, label, target_scale[0].inverse_scale):
                leave_trail(trail, known, wide.inputs, sizes, label, lesson, plain_scores)
            note_numbers(trail.columns, numbers, row)
            rank(referee, losses, is_regression, events)
        if close_event(referee, losses[PLAIN_ANSWER], rows.late, events):
            start_afresh(plain)
            reopen(recent.stack)
        if referee.clocks[WAKE_AT] == events:  # The last values are stale after a rest.
            for column in range(len(trail.columns)):
                trail.columns[column, STEPS] = 0
        meet_columns(plain.net.first.weights, scales, numbers, row, settings.seed)
        if trends:
            follow_trend(parts, rows, row, sampled)
        else:
            observe_numbers(scales, numbers, row, sampled)
        count_categories(known.counts, wide.inputs, sizes.first_category, sizes.wide)
        if settings.batch_size > 1 and events % settings.batch_size == 0:
            finish_batch(plain.linear)
            finish_batch(parts.spread)
            finish_net_batch(plain.net)
            finish_net_batch(recent.follower)
    return len(out.values)
