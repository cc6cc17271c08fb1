"""The fonts, which come with Matplotlib and Pillow."""

import functools
from pathlib import Path

import matplotlib
from PIL import ImageFont

SIZE = 64
"""Text is drawn large, then shrunk, as a camera would."""
TRAINING_FILES = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSansMono-Bold"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralBol", "cmss10", "cmtt10"),
)


@functools.cache
def training_fonts() -> list[ImageFont.FreeTypeFont]:
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    return [ImageFont.truetype(folder / f"{name}.ttf", SIZE) for name in TRAINING_FILES]


@functools.cache
def unseen_font() -> ImageFont.FreeTypeFont:
    """Aileron, which is related to none of the training fonts."""
    return ImageFont.load_default(SIZE)
