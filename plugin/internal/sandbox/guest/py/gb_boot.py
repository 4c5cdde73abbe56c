import os
import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("glovebox needs Python 3.9 or later; this is " + sys.version.split()[0])
if sys.path[0] == "":
    del sys.path[0]


class Loader:
    """Imports the guest's modules from the environment, each when first needed."""

    prefix = "GLOVEBOX_GUEST_"
    sources: "dict[str, str]" = {}
    baseline = frozenset(sys.modules)

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if self.prefix + name.upper() not in self.sources:
            return None
        return sys.modules["_frozen_importlib"].ModuleSpec(name, self)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        names = vars(module)
        names["loader"] = self
        exec(self.sources[self.prefix + names["__name__"].upper()], names)


Loader.sources = {k: os.environ.pop(k) for k in list(os.environ) if k.startswith(Loader.prefix)}
sys.meta_path.insert(0, Loader())  # type: ignore[arg-type]
if sys.argv[1] == "supervise":
    # Returns only in the process that is to run the program.
    __import__("gb_supervisor" if hasattr(os, "fork") else "gb_threaded").supervise()
__import__("gb_program").run()
