"""Trains the reader, reads a picture, draws the result and prints the ceiling analysis."""

from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from PIL import Image, ImageOps
from rich.progress import track

from rillet import Client
from rillet.cli.failures import terminating_gently
from rillet.demo.service import temporary_service
from rillet.errors import RilletError

from .artificial import pages
from .drawing import annotated
from .fonts import training_fonts, unseen_font
from .reader import Reader

LONGEST_SIDE = 1000
TRAINING_SEED, TEST_SEED = 1, 2


def _load(path: Path) -> Image.Image:
    with Image.open(path) as stored:
        picture = ImageOps.exif_transpose(stored).convert("RGBA")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)


def main(
    picture: Annotated[Path | None, typer.Argument(help="By default, a generated one.")] = None,
    out: Annotated[Path, typer.Option(help="Where to draw the result, as a PNG.")] = Path(
        "read.png"
    ),
    train: Annotated[int, typer.Option(min=0, help="Pictures to learn from.")] = 600,
    test: Annotated[int, typer.Option(min=1, help="Pictures for the ceiling analysis.")] = 30,
    url: Annotated[str | None, typer.Option(help="Keep the models in this service.")] = None,
) -> None:
    """Train a three-stage reader on artificial pictures, then read one."""
    tests = list(islice(pages([unseen_font()], TEST_SEED), test))
    try:
        given = _load(picture) if picture else tests[0].picture
        with terminating_gently(), ExitStack() as stack:
            url = url or stack.enter_context(temporary_service(port=0))
            print(f"Watch it learn at {url}")
            reader = Reader(stack.enter_context(Client(url)))
            stream = islice(pages(training_fonts(), TRAINING_SEED), train)
            reader.train(track(stream, "Training", total=train))
            page = reader.read(given)
            annotated(given, page).save(out, "PNG")
            print(f"\n{page.text or 'No text was found.'}\n\nDrawn in {out}\n")
            print(f"Share of characters right in {test} pictures, in a font it has not seen:")
            print(reader.ceilings(tests))
    except (RilletError, OSError) as failure:
        raise SystemExit(f"error: {failure}") from None


if __name__ == "__main__":
    typer.run(main)
