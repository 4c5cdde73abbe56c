"""Makes multiprocessing work in a sandbox that has no namespaces."""

from __future__ import annotations

import os
import sys

HERE = os.path.dirname(__file__)


def semaphore_path(name: str) -> str:
    return os.path.join(HERE, "tmp", "sem." + name.lstrip("/"))


def move_locks() -> None:
    """Keeps locks in TMPDIR.

    sem_open can use only /dev/shm, where other programs keep their memory. A
    semaphore in any shared mapping works as well, and SemLock accepts its address.
    """
    import _multiprocessing  # type: ignore[import-not-found]

    class SemLock(_multiprocessing.SemLock):  # type: ignore[misc]
        name = None

        def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> SemLock:
            import ctypes

            if not 0 <= value <= cls.SEM_VALUE_MAX:
                raise OSError(22, os.strerror(22))
            if not unlink:
                with open(semaphore_path(name), "xb") as file:
                    file.write(bytes(64))
            lock = cls._rebuild(0, kind, maxvalue, None if unlink else name)
            ctypes.CDLL(None).sem_init(ctypes.c_void_p(lock.handle), 1, value)
            return lock

        @classmethod
        def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str | None) -> SemLock:
            import ctypes
            import mmap

            if name is None:
                memory = mmap.mmap(-1, 64)
            else:
                with open(semaphore_path(name), "r+b") as file:
                    memory = mmap.mmap(file.fileno(), 0)
            address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
            lock: SemLock = super()._rebuild(address, kind, maxvalue, None)
            lock.name, lock.memory = name, memory
            return lock

    vars(_multiprocessing).update(SemLock=SemLock, sem_unlink=lambda name: os.unlink(semaphore_path(name)))


class NoForkserver:
    """Has multiprocessing treat a sandbox with no Unix sockets as a system that cannot pass descriptors.

    It then offers no forkserver, which is the default from Python 3.14, and uses spawn.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name != "multiprocessing.reduction":
            return None
        spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: object) -> None:
            import socket

            execute(module)
            try:
                socket.socket(socket.AF_UNIX).close()
            except PermissionError:
                vars(module)["HAVE_SEND_HANDLE"] = False

        spec.loader.exec_module = exec_module
        return spec


def step_aside() -> None:
    """Runs the sitecustomize that this one shadows, if there is one."""
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


# SemLock ends with sem_close, and only glibc's ignores a semaphore that it did not open.
try:
    if os.confstr("CS_GNU_LIBC_VERSION"):
        move_locks()
except (ImportError, OSError, ValueError):
    pass
sys.meta_path.insert(0, NoForkserver())  # type: ignore[arg-type]
step_aside()
