from xml.etree import ElementTree

import pytest

from rillet.client.ceiling import Example, ceiling_analysis
from rillet.errors import Invalid

# The first stage is wrong for one input in ten, the second for three others, the third never.
STAGES = {
    "find": lambda n: -1 if n == 0 else n,
    "<cut> & sort": lambda n: -1 if n in (1, 2, 3) else n,
    "read": str,
}
SAMPLE = [Example(n, {"find": n, "<cut> & sort": n, "read": str(n)}) for n in range(10)]


def test_each_stage_gains_what_it_gets_wrong():
    analysis = ceiling_analysis(STAGES, iter(SAMPLE), str.__eq__)
    assert (analysis.score, analysis.examples, analysis.bottleneck) == (0.6, 10, "<cut> & sort")
    assert [each.score for each in analysis.stages] == [0.7, 1, 1]
    assert [each.gain for each in analysis.stages] == pytest.approx([0.1, 0.3, 0])
    assert [line.count("#") for line in str(analysis).splitlines()] == [0, 0, 10, 30, 0]
    assert "<cut> & sort" in ElementTree.fromstring(analysis.svg()).itertext()


def test_a_fall_in_a_loss_is_a_gain():
    analysis = ceiling_analysis(STAGES, SAMPLE, str.__ne__, higher_is_better=False)
    assert [each.gain for each in analysis.stages] == pytest.approx([0.1, 0.3, 0])


def test_a_stage_that_changes_its_argument_does_not_spoil_the_sample():
    sample = [([1], {"copy": [1], "take": 1})]
    analysis = ceiling_analysis({"copy": list, "take": list.pop}, sample, int.__eq__)
    assert sample == [([1], {"copy": [1], "take": 1})]
    assert analysis.score == 1
    assert "#" not in analysis.table()


@pytest.mark.parametrize(
    ("sample", "score", "cause"),
    [
        ([], str.__eq__, "at least one example"),
        ([(1, {"find": 1})], str.__eq__, "no true output for '<cut> & sort'"),
        (SAMPLE, lambda output, truth: float("nan"), "finite"),
    ],
)
def test_a_sample_that_cannot_be_scored_is_refused(sample, score, cause):
    with pytest.raises(Invalid, match=cause):
        ceiling_analysis(STAGES, sample, score)
