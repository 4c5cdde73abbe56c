"""Gives programs the host's time zone."""

import os

import gb_boot as boot
import gb_channel as channel


def install() -> None:
    name, _, text = boot.settings["GLOVEBOX_GUEST_ZONE"].partition(" ")
    zone = bytes.fromhex(text)
    if not zone.startswith(b"TZif"):
        os.environ["TZ"] = os.fsdecode(zone)
    elif "TZ" not in os.environ and channel.read_file("/etc/localtime") == zone:
        pass
    elif name and channel.read_file("/usr/share/zoneinfo/" + name, 4):
        os.environ["TZ"] = name  # More programs understand a name than a path.
    else:
        try:
            os.environ["TZ"] = ":" + channel.keep("localtime", zone)
        except OSError:
            # The file's last line is the rule for today's dates.
            os.environ["TZ"] = os.fsdecode(zone.split(b"\n")[-2])
