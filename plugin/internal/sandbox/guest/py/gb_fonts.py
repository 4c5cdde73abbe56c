"""Gives matplotlib its font list although HOME is empty, and a font for Chinese, Japanese and Korean."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import gb_program as program

FOLDERS = ("/usr/share/fonts", "/usr/local/share/fonts", sys.base_prefix + "/fonts")
FALLBACKS = (
    "Noto Sans CJK", "Noto Sans SC", "Source Han Sans", "WenQuanYi", "Droid Sans Fallback",
    "PingFang", "Hiragino Sans", "Microsoft YaHei", "SimHei", "Arial Unicode",
)  # fmt: skip


def lists(matplotlib: "Any") -> "list[str]":
    return [name for name in os.listdir(matplotlib.get_cachedir()) if name.startswith("fontlist-")]


def stamp(matplotlib: "Any") -> str:
    """Changes with matplotlib and the fonts. It is empty if the program has fonts of its own."""
    own = [os.path.expanduser(path) for path in ("~/.fonts", "~/.local/share/fonts")]
    if not program.fonts or "MPLCONFIGDIR" in os.environ or any(map(os.path.exists, own)):
        return ""
    paths = [matplotlib.__file__, *sorted(path for top in FOLDERS for path, _, _ in os.walk(top))]
    facts = repr([(path, os.stat(path).st_mtime_ns) for path in paths]).encode()
    return str(sys.modules["_imp"].source_hash(0, facts).hex())


def restore(matplotlib: "Any") -> None:
    """Puts the list that the host kept where matplotlib will look for it."""
    if not (current := stamp(matplotlib)) or lists(matplotlib):
        return
    with open(os.path.join(current.join(program.fonts.rsplit("*", 1)), "list"), "rb") as kept:
        name, text = kept.readline().decode().strip(), kept.read()
    if name.startswith("fontlist-") and "/" not in name:
        with open(os.path.join(matplotlib.get_cachedir(), name), "wb") as file:
            file.write(text)


def quieten() -> None:
    """A missing font is reported for every label, and the list's making is no news."""
    seen = set()

    def fresh(record: "Any") -> bool:
        message = record.getMessage()
        known = message in seen or "building the font cache" in message
        seen.add(message)
        return not known

    sys.modules["logging"].getLogger("matplotlib.font_manager").addFilter(fresh)


def start(matplotlib: "Any") -> None:
    quieten()
    restore(matplotlib)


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


def finish(module: "Any") -> None:
    add_fallback(module)
    matplotlib = sys.modules["matplotlib"]
    current = stamp(matplotlib)
    if current and lists(matplotlib):
        program.keep("fonts", current.encode())  # The host keeps a list for it, if it has none.
