"""The bandits that users would run instead. Each has `choose` and `learn`."""

import zlib

import numpy as np

WIDTH = 128


def _inputs(fields):
    """Pairs of a name and a value. Numbers are taken to be on a common scale."""
    for name, value in fields.items():
        if isinstance(value, str):
            yield from ((f"{name}={word}", 1.0) for word in value.lower().split())
        elif value is not None:
            yield name, value


class LinUcb:
    """Li and others, 2010. Actions that have features share one model of the crosses."""

    name = "LinUCB"

    def __init__(self, alpha=0.25):
        self.alpha, self.places, self.models = alpha, {}, {}

    def _vector(self, fields):
        pairs = [*_inputs(fields)]
        for name, _ in pairs:
            self.places.setdefault(name, 1 + len(self.places) % (WIDTH - 1))
        places = [self.places[name] for name, _ in pairs]
        return np.bincount([0, *places], [1.0, *(value for _, value in pairs)], WIDTH)

    def _model(self, key, size):
        if key not in self.models:
            self.models[key] = np.eye(size), np.zeros(size)
        return self.models[key]

    def choose(self, context, actions):
        if len(actions[0]) > 1:
            own = np.array([[1, *list(action.values())[1:]] for action in actions])
            rows = np.einsum("i,aj->aij", [1, *context.values()], own).reshape(len(own), -1)
            inverse, sums = self._model(None, rows.shape[1])
            gains = rows @ inverse
            best = np.argmax(gains @ sums + self.alpha * np.sqrt((gains * rows).sum(axis=1)))
            return best, (None, rows[best])
        row, bounds = self._vector(context), []
        for action in actions:
            inverse, sums = self._model(action["id"], WIDTH)
            gain = inverse @ row
            bounds.append(gain @ sums + self.alpha * np.sqrt(gain @ row))
        best = np.argmax(bounds)
        return best, (actions[best]["id"], row)

    def learn(self, choice, reward):
        (inverse, sums), row = self.models[choice[0]], choice[1]
        gain = inverse @ row
        inverse -= np.outer(gain, gain / (1 + gain @ row))
        sums += reward * row


def _namespace(letter, fields):
    words = (f"{zlib.crc32(name.encode())}:{value:.5g}" for name, value in _inputs(fields))
    return f"|{letter} {' '.join(words)}"


class VowpalWabbit:
    name = "VW"

    def __init__(self, explorer="--squarecb"):
        import vowpalwabbit

        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf {explorer} -q ca --quiet")
        self.random = np.random.default_rng(0)

    def choose(self, context, actions):
        lines = [f"shared {_namespace('c', context)}", *(_namespace("a", a) for a in actions)]
        chances = np.array(self.workspace.predict(lines))
        best = min(int(np.searchsorted(chances.cumsum(), self.random.random())), len(actions) - 1)
        return best, (lines, best, chances[best])

    def learn(self, choice, reward):
        lines, best, chance = choice
        lines[1 + best] = f"0:{-reward}:{chance} {lines[1 + best]}"
        self.workspace.learn(lines)
