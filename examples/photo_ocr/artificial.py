"""Makes up pictures of signs in a cluttered scene, with the truth about every character."""

import functools
import math
import string
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter
from PIL.ImageFont import FreeTypeFont

from .fonts import SIZE
from .page import Box, Line, Page, Span

WIDTH, HEIGHT = 480, 330
SIGNS = 3
TEXT_HEIGHTS = 18, 42
SIGN_MARGIN = 0.55
"""Around the text, in text heights."""
BLACK, WHITE = 0, 255
SLANTS = -0.05, 0, 0, 0, 0.1
WEIGHTS = -1, 0, 0, 1
"""Pixels added to each side of a stroke."""


def _word(random: Generator) -> str:
    lower, upper, digits = string.ascii_lowercase, string.ascii_uppercase, string.digits
    styles = (lower, lower), (upper, lower), (upper, upper), (upper, upper), (digits, digits)
    first, rest = styles[random.integers(len(styles))]
    return random.choice(list(first)) + "".join(random.choice(list(rest), random.integers(2, 6)))


@functools.cache
def _glyph(font: FreeTypeFont, character: str, slant: float, weight: int):
    """The character's ink, and its box as measured from the pen on the baseline."""
    canvas = Image.new("L", (2 * SIZE, 2 * SIZE))
    pen_x, pen_y = SIZE // 2, 3 * SIZE // 2
    ImageDraw.Draw(canvas).text((pen_x, pen_y), character, WHITE, font, anchor="ls")
    if weight:
        # Moving the threshold on a blurred edge thickens or thins a stroke.
        edge = WHITE * (0.5 - 0.2 * weight)
        canvas = canvas.filter(ImageFilter.GaussianBlur(1.5)).point(lambda v: WHITE * (v > edge))
    shear = 1, slant, -slant * pen_y, 0, 1, 0
    canvas = canvas.transform(canvas.size, Image.AFFINE, shear, Image.BILINEAR)
    left, top, right, bottom = canvas.getbbox()
    box = Box(left - pen_x, top - pen_y, right - pen_x, bottom - pen_y)
    return canvas.crop((left, top, right, bottom)), box


def _lettering(random: Generator, font: FreeTypeFont, text: str) -> tuple[Image.Image, list[Span]]:
    slant, weight = float(random.choice(SLANTS)), int(random.choice(WEIGHTS))
    tracking = SIZE * random.uniform(-0.01, 0.08)
    canvas = Image.new("L", (SIZE * (2 * len(text) + 2), 2 * SIZE))
    pen, spans = float(SIZE), []
    for character in text:
        if character == " ":
            pen += SIZE * random.uniform(0.28, 0.5)
            continue
        ink, box = _glyph(font, character, slant, weight)
        left, baseline = round(pen + box.left), 3 * SIZE // 2 + random.integers(-1, 2)
        canvas.paste(WHITE, (left, int(baseline + box.top)), ink)
        spans.append((left, left + box.width))
        pen += font.getlength(character) + tracking
    inked = Box(*canvas.getbbox())
    return canvas.crop(inked), [(left - inked.left, right - inked.left) for left, right in spans]


def _shading(random: Generator, cells: int, contrast: float) -> np.ndarray:
    coarse = random.normal(0, contrast, (cells, cells)).astype(np.float32)
    return np.asarray(Image.fromarray(coarse).resize((WIDTH, HEIGHT), Image.BICUBIC))


def _as_picture(shades: np.ndarray) -> Image.Image:
    return Image.fromarray(shades.clip(BLACK, WHITE).astype(np.uint8))


def _scene(random: Generator) -> Image.Image:
    texture = _shading(random, random.integers(10, 90), random.uniform(0, 14))
    scene = _as_picture(random.uniform(60, 200) + _shading(random, 4, 35) + texture)
    draw = ImageDraw.Draw(scene)
    for _ in range(random.integers(5, 25)):
        corner = random.uniform(-20, (WIDTH, HEIGHT))
        corners = [*corner, *(corner + random.uniform(8, 140, 2))]
        shade, width = int(random.integers(WHITE)), int(random.integers(1, 6))
        match random.integers(4):
            case 0:
                draw.ellipse(corners, outline=shade, width=width)
            case 1:
                draw.rectangle(corners, fill=shade)
            case 2:
                draw.ellipse(corners, fill=shade)
            case _:
                draw.line([*corner, *random.uniform(0, (WIDTH, HEIGHT))], shade, width)
    return scene


def _add_sign(random: Generator, scene: Image.Image, font: FreeTypeFont, room: Box) -> Line:
    words = [_word(random) for _ in range(random.integers(1, 5))]
    height = round(math.exp(random.uniform(*np.log(TEXT_HEIGHTS))))
    margin, stretch = height * random.uniform(SIGN_MARGIN, 0.8), random.uniform(0.85, 1.15)
    while True:
        ink, spans = _lettering(random, font, " ".join(words))
        width = round(ink.width * stretch * height / ink.height)
        if width + 2 * margin <= room.width or len(words) == 1:
            break
        words.pop()
    width = min(width, int(room.width - 2 * margin))
    left = int(room.left + margin + random.random() * (room.width - 2 * margin - width))
    top = int(room.top + margin + random.random() * (room.height - 2 * margin - height))
    box = Box(left, top, left + width, top + height)
    dark = random.uniform(10, 110)
    paper, paint = random.permutation([dark, random.uniform(dark + 80, 245)]).astype(int).tolist()
    ImageDraw.Draw(scene).rounded_rectangle(box.padded(margin, margin), margin / 2, paper)
    scene.paste(paint, (left, top), ink.resize((width, height), Image.LANCZOS))
    placed = left + np.array(spans) * width / ink.width
    return Line(box, tuple(map(tuple, placed.tolist())), " ".join(words))


def pages(fonts: Sequence[FreeTypeFont], seed: int) -> Iterator[Page]:
    """An endless stream, in which no picture comes twice."""
    random = np.random.default_rng(seed)
    rooms = [Box(0, HEIGHT * n / SIGNS, WIDTH, HEIGHT * (n + 1) / SIGNS) for n in range(SIGNS)]
    while True:
        scene = _scene(random)
        lines = [_add_sign(random, scene, fonts[random.integers(len(fonts))], r) for r in rooms]
        blurred = np.asarray(scene.filter(ImageFilter.GaussianBlur(random.uniform(0.2, 0.8))))
        noise = random.normal(0, random.uniform(1, 7), blurred.shape)
        yield Page(_as_picture(blurred + _shading(random, 3, 14) + noise), tuple(lines))
