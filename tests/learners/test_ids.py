from collections import OrderedDict

import numpy as np

from rillet.events.texts import Texts, hash_text
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE, IdTable


def test_table_follows_an_ordered_dict():
    random = np.random.default_rng(0)
    table, names, expected = IdTable(50), Blobs(), OrderedDict()
    for _ in range(400):
        ids = [f"id{number}" for number in random.integers(120, size=random.integers(1, 9))]
        texts = Texts.of(ids)
        if random.random() < 0.2:
            rows = np.unique(table.find(texts.hashes()))
            table.release(rows[rows != NONE])
            for name in ids:
                expected.pop(name, None)
        else:
            rows, is_new = table.claim(texts.hashes())
            names.put(rows[is_new], texts.take(np.flatnonzero(is_new)))
            for name, new in zip(ids, is_new, strict=True):
                assert new == (name not in expected)
                expected[name] = True
                expected.move_to_end(name)
                if len(expected) > 50:
                    expected.popitem(last=False)
        assert names.get(table.oldest(50)).strings() == list(expected)
    assert table.capacity == 50
    assert len(names.data) < 1000


def test_a_lower_limit_evicts_the_oldest():
    table = IdTable(10)
    rows, _ = table.claim(Texts.of("abcde").hashes())
    assert table.set_limit(2).tolist() == rows[:3].tolist()
    assert (table.size, table.evicted) == (2, 3)


def test_erased_text_leaves_no_trace():
    names = Blobs()
    names.put(np.array([0, 1]), Texts.of(["secret", "kept"]))
    names.erase(np.array([0]))
    assert b"secret" not in names.data.tobytes()
    assert names.get(np.array([0, 1])).strings() == ["", "kept"]


def test_the_hash_that_stored_models_rely_on():
    assert hash_text("a longer id, ø") == 7960139965534296256
