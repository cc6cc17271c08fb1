from itertools import islice

import pytest
from PIL import Image

from examples.photo_ocr.__main__ import main
from examples.photo_ocr.artificial import pages
from examples.photo_ocr.fonts import training_fonts, unseen_font
from examples.photo_ocr.reader import Reader, characters_right, edit_distance
from rillet import Client


@pytest.fixture(scope="module")
def reader(service):
    with Client(service.url) as client:
        reader = Reader(client)
        reader.train(islice(pages(training_fonts(), seed=0), 50))
        yield reader
        for stage in reader.stages:
            client.delete(stage.model)


@pytest.mark.parametrize(
    ("first", "second", "distance"),
    [("kitten", "sitting", 3), ("", "abc", 3), ("abc", "", 3), ("ab", "ab", 0), ("Ab", "ab", 1)],
)
def test_edit_distance(first, second, distance):
    assert edit_distance(first, second) == distance


def test_a_short_training_reads_most_of_an_unseen_font(reader):
    assert unseen_font().getname()[0] not in {font.getname()[0] for font in training_fonts()}
    truths = list(islice(pages([unseen_font()], seed=5), 4))
    scores = [characters_right(reader.read(truth.picture), truth) for truth in truths]
    assert sum(scores) / len(scores) > 0.7


@pytest.mark.parametrize("size", [(1, 1), (300, 2), (200, 100)])
def test_a_blank_picture_has_no_text(reader, size):
    assert reader.read(Image.new("RGB", size, "white")).text == ""


def test_the_command_reads_draws_and_analyses(reader, service, tmp_path, capsys):
    given, drawn = tmp_path / "sign.jpg", tmp_path / "read.png"
    picture = next(pages([unseen_font()], seed=6)).picture
    picture.save(given)
    main(given, drawn, train=0, test=1, url=service.url)
    output = capsys.readouterr().out
    assert reader.read(Image.open(given)).text in output
    assert "No text" not in output
    assert all(stage.name in output for stage in reader.stages)
    assert Image.open(drawn).size == picture.size
    with pytest.raises(SystemExit, match=r"missing\.png"):
        main(tmp_path / "missing.png", drawn, train=0, test=1, url=service.url)
