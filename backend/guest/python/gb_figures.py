"""Turns matplotlib's figures into PNG files for the guest to send."""

import atexit
import io
import os
import sys
import time

import gb_link as link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# One more than are sent, so that the guest can tell that some were left out.
MAX_KEPT = 17
MAX_PIXELS = 2000
PAD_INCHES = 0.1

# What returns the figures that are still open, once pyplot has been imported.
at_end: "list[Callable[[], None]]" = []


def draw(figure: "Any") -> bytes:
    """Returns a PNG with every label in it, even those that lie beyond the figure's edge."""
    picture = io.BytesIO()
    dpi = min(figure.dpi, MAX_PIXELS / (max(figure.get_size_inches()) + 3 * PAD_INCHES))
    original, figure.dpi = figure.dpi, dpi  # Measuring draws it, at this resolution.
    try:
        if hasattr(figure, "draw_without_rendering"):
            figure.draw_without_rendering()
        area = figure.get_tightbbox(sys.modules["matplotlib.backends.backend_agg"].RendererAgg(1, 1, dpi))
    finally:
        figure.dpi = original
    area = area.padded(PAD_INCHES)
    if max(area.size) > 3 * max(figure.get_size_inches()):
        area = figure.bbox_inches  # Something was put far outside, and would shrink the rest to a dot.
    figure.savefig(picture, format="png", dpi=min(dpi, MAX_PIXELS / max(area.size)), bbox_inches=area)
    return picture.getvalue()


def capture(pyplot: "Any") -> None:
    kept = 0
    savefig, closed = pyplot.savefig, None

    def save(figure: "Any", final: bool) -> None:
        """A figure that stays open has one file, which shows it as it was last seen."""
        nonlocal kept
        if len(figure.get_children()) < 2:
            return  # It has only its background.
        name = vars(figure).pop("_glovebox_file", None)
        if not name and kept < MAX_KEPT:
            kept += 1
            name = f"{time.time_ns():020}-{os.getpid()}-{kept:02}.png"
        if name:
            __import__("matplotlib.backends.backend_agg")
            link.keep(name, draw(figure))
            if not final:
                figure._glovebox_file = name

    def show(*args: object, block: "bool | None" = None, **kwargs: object) -> None:
        """Returns every open figure with the result, and closes it as its window would."""
        nonlocal closed
        if not pyplot.get_fignums():
            return
        current = pyplot.gcf()
        for figure in [pyplot.figure(number) for number in pyplot.get_fignums()]:
            if block is not False:
                pyplot.close(figure)
            save(figure, block is not False)
        if block is False:
            pyplot.figure(current.number)
        else:
            closed = current

    def save_shown(*args: object, **kwargs: object) -> object:
        """Saves the current figure. After show(), that is the one shown and not a blank."""
        return (closed.savefig if closed and not pyplot.get_fignums() else savefig)(*args, **kwargs)

    def show_rest() -> None:
        nonlocal kept
        for _ in pyplot.get_fignums():  # One that fails is closed, and the rest still count.
            try:
                show()
            except Exception as error:
                print(f"glovebox: an open figure could not be drawn: {error}", file=sys.stderr)
        kept = 0

    pyplot.show = show
    pyplot.savefig = sys.modules["functools"].wraps(savefig)(save_shown)
    pyplot.Figure.show = lambda figure, warn=True: save(figure, False)
    # Registered after matplotlib's own handler, which closes the figures, so it runs first.
    atexit.register(show_rest)
    at_end.append(show_rest)


def end_cell() -> None:
    for show_rest in at_end:
        show_rest()
