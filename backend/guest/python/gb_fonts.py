"""Gives matplotlib a font for Chinese, Japanese and Korean, and keeps it from repeating itself about fonts."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FALLBACKS = (
    "Noto Sans CJK", "Noto Sans SC", "Source Han Sans", "WenQuanYi", "Droid Sans Fallback",
    "PingFang", "Hiragino Sans", "Microsoft YaHei", "SimHei", "Arial Unicode",
)  # fmt: skip


def quieten(matplotlib: object) -> None:
    """Logs a missing font once and not for every label, and drops the notice that the font cache is being built."""
    seen = set()

    def is_new(record: "Any") -> bool:
        message = record.getMessage()
        known = message in seen or "building the font cache" in message
        seen.add(message)
        return not known

    sys.modules["logging"].getLogger("matplotlib.font_manager").addFilter(is_new)


def add_fallback(module: "Any") -> None:
    """Works below rcParams, which styles, seaborn and programs all overwrite."""
    fonts = sorted(module.fontManager.ttflist, key=lambda font: (font.weight != 400, font.fname))
    path = next((font.fname for name in FALLBACKS for font in fonts if font.name.startswith(name)), None)
    find = getattr(module.FontManager, "_find_fonts_by_props", None)
    if not path or not find:
        return
    family = next(font.name for font in fonts if font.fname == path)

    def with_fallback(manager: "Any", *args: object, **kwargs: object) -> "list[object]":
        found = list(find(manager, *args, **kwargs))
        fallback = manager.findfont(module.FontProperties(family=[family], weight="normal", style="normal"))
        return found if fallback in found else [*found, fallback]

    module.FontManager._find_fonts_by_props = with_fallback
