"""Gets the interpreter ready, waits for the request, and runs it."""

import os
import sys
import time

import gb_boot as boot
import gb_exit
import gb_link as link
import gb_python

# The modules that were loaded for the program before its process began. A template adds those that it preloads.
inherited_modules = boot.startup_modules
# What a fork says of itself first, if its template has left it nothing to do before the request.
introduction = b""


def set_cpu_count() -> None:
    """Makes this interpreter obey PYTHON_CPU_COUNT, as one from 3.13 on does by itself."""
    count = os.environ.get("PYTHON_CPU_COUNT", "")
    if count.isdecimal() and int(count) and sys.version_info < (3, 13):

        def cpu_count() -> int:
            """Return the number of processors that the sandbox may use."""
            return int(count)

        os.cpu_count = cpu_count


def clear_the_way() -> None:
    """Comes before anything is imported for the program."""
    # The program may have modules of its own under the names of those that we needed.
    while len(sys.modules) > len(inherited_modules):
        sys.modules.popitem()  # Ours came last. A look at the others would make a fork copy the pages that they are on.
    set_cpu_count()
    gb_exit.register()


def about() -> bytes:
    sites = [folder for folder in sys.path if folder.endswith("-packages")]
    return link.encode("about", "{}.{}.{}".format(*sys.version_info), *sites)


def get_ready() -> None:
    link.write(about())
    failure = ""
    if "packages" in boot.settings.fields:
        import gb_packages

        gb_packages.add_sites(boot.settings.values("packages"))
    if "preload" in boot.settings.fields:
        import gb_preload

        failure = gb_preload.import_all()
    gb_python.after_preload()
    link.report("ready", time.process_time_ns(), failure)


def start_again() -> None:
    """Becomes a new interpreter, to which the guest sends everything once more."""
    link.report("again")
    boot_source = boot.Message().source.decode()
    os.execv(sys.executable, [sys.executable, "-X", "utf8", "-u", "-c", boot_source, *map(str, boot.DESCRIPTORS)])


def enter(request: boot.Message) -> None:
    """Sets the process up for the request. It returns only if this interpreter can run it."""
    fields = request.fields
    link.private = fields["private"]
    os.chdir(fields["workdir"])
    gb_python.set_variables(request)
    if os.environ.get("PYTHONNOUSERSITE") == "until-request":
        del os.environ["PYTHONNOUSERSITE"]
        vars(sys.modules["site"])["ENABLE_USER_SITE"] = sys.prefix == sys.base_prefix
    if "TZ" in os.environ and hasattr(time, "tzset"):
        time.tzset()
    if "ahead" in fields and ("preload" in boot.settings.fields or "PYTHONPATH" in os.environ):
        import gb_preload

        if not gb_preload.catch_up(gb_python.leading_path(request)):
            start_again()
    if sys.platform != "win32":
        for name, ours, theirs in (("input", boot.INPUT, 0), ("channel", boot.CHANNEL, 3)):
            if name in fields:
                os.dup2(ours, theirs)
            os.close(ours)
    os.set_inheritable(boot.REPORTS, False)
    if "turn" in fields:
        os.set_inheritable(boot.REQUESTS, False)
    else:
        os.close(boot.REQUESTS)
    if "hold" in fields:
        import gb_sockets

        gb_sockets.watch()


def run() -> None:
    pid = os.getpid()
    link.open_reports()
    if introduction:
        link.write(introduction + link.encode("ready", time.process_time_ns()))
    else:
        clear_the_way()
        get_ready()
    request = boot.Message()
    try:
        enter(request)
        gb_python.run(request)
        gb_exit.status = 0
        gb_exit.hasten()
    except BaseException as error:
        if isinstance(error, SystemExit) and (error.code is None or type(error.code) is int):
            gb_exit.status = (error.code or 0) & 0xFF
        if not isinstance(error, SystemExit) or (error.code and error.__context__):
            try:
                import gb_failure

                gb_failure.explain(error, record=os.getpid() == pid)
            except Exception:
                pass  # There is no memory left, perhaps. The interpreter's own report will do.
        raise
