"""Draws what was read over the picture."""

from PIL import Image, ImageDraw, ImageFont

from .page import Page

LINE_COLOUR, CHARACTER_COLOUR, TEXT_COLOUR = "#0b7285", "#f59f00", "white"
CAPTION_SIZE = 16


def annotated(picture: Image.Image, page: Page) -> Image.Image:
    result = picture.convert("RGB")
    draw, font = ImageDraw.Draw(result), ImageFont.load_default(CAPTION_SIZE)
    for line in (line for line in page.lines if line.text):
        for left, right in line.spans:
            draw.rectangle((left, line.box.top, right, line.box.bottom), outline=CHARACTER_COLOUR)
        frame = line.box.padded(3, 3)
        draw.rectangle(frame, outline=LINE_COLOUR, width=2)
        corner = frame.left, max(frame.top, CAPTION_SIZE)
        draw.rectangle(draw.textbbox(corner, line.text, font, anchor="ld"), LINE_COLOUR)
        draw.text(corner, line.text, TEXT_COLOUR, font, anchor="ld")
    return result
