"""Stands in for the windows and browsers that libraries other than matplotlib show their pictures in."""

import io
import os
import time

import gb_figures
import gb_link as link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def capture_pillow(image_show: "Any") -> None:
    def show(image: "Any", title: object = None, **options: object) -> bool:
        """Returns the image with the result."""
        if os.path.isdir(link.private) and len(os.listdir(link.private)) > gb_figures.MAX_KEPT:
            return True  # The guest will say that some were left out.
        copy = image.convert("RGBA" if image.mode in ("RGBA", "LA", "PA", "P") else "RGB")
        copy.thumbnail((gb_figures.MAX_PIXELS, gb_figures.MAX_PIXELS))
        picture = io.BytesIO()
        copy.save(picture, "PNG")
        link.keep(f"{time.time_ns():020}-{os.getpid()}-{os.urandom(2).hex()}.png", picture.getvalue())
        return True

    image_show.show = show


def explain_plotly(renderers: "Any") -> None:
    original = renderers.show

    def show(fig: object, renderer: "str | None" = None, *args: object, **kwargs: object) -> None:
        """By default plotly would wait for a browser that never comes, or print the figure's data."""
        if renderer not in (None, "browser"):
            original(fig, renderer, *args, **kwargs)
            return
        advice = "save the figure with fig.write_html(path), or draw it with matplotlib to get an image"
        link.report("note", "plotly's show() has no browser here, so nothing was shown; " + advice)

    renderers.show = show
