"""Puts the units in place, and makes the account that they run under."""

import grp
import os
import pwd
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from railloop.formats.files import write_atomically
from railloop.hal.errors import InputError
from railloop.systemd.units import STATE, USER

UNIT_FOLDER = Path("etc/systemd/system")
_DEVICE_GROUPS = ("dialout", "video", "render")  # serial ports and the GPU
_HIDDEN = ("/tmp", "/var/tmp")  # by PrivateTmp
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "OPENBLAS_NUM_THREADS": "1"}


def device_groups() -> list[str]:
    """Return the device groups that exist here. systemd fails a unit that names a missing group."""
    return [name for name in _DEVICE_GROUPS if _exists(grp.getgrnam, name)]


def require_root_and_systemd() -> None:
    dry_run = "--print shows the units, and --root DIR writes them to another tree."
    if not Path("/run/systemd/system").is_dir():
        raise InputError(f"This computer was not started by systemd, so nothing was installed. {dry_run}")
    if os.geteuid() != 0:
        raise InputError(f"Installing needs root: use sudo, with the full path of railloop. {dry_run}")


def units_to_write(units: Mapping[str, str], root: Path, *, force: bool) -> dict[Path, bytes]:
    """Return those that are not there yet. Refuse them all if one would replace something else."""
    due = {}
    for name, text in units.items():
        path, content = root / UNIT_FOLDER / name, text.encode()
        try:
            if path.is_file() and path.read_bytes() == content:
                continue
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Nothing was changed.") from error
        if os.path.lexists(path) and not force:
            raise InputError(
                f"{path} differs, so nothing was changed. Compare with --print; --force replaces it."
            )
        due[path] = content
    return due


def write_units(due: Mapping[Path, bytes], *, force: bool) -> None:
    for path, content in due.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content, replace=force)
            path.chmod(0o644)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Make its folder writable, and try again.") from error


def create_account() -> None:
    if not _exists(grp.getgrnam, USER):
        _call("groupadd", "--system", USER)
    if not _exists(pwd.getpwnam, USER):
        home = ("--home-dir", str(STATE), "--no-create-home")
        _call("useradd", "--system", "--gid", USER, *home, "--shell", "/usr/sbin/nologin", USER)


def require_readable(paths: Iterable[Path]) -> None:
    """Ask the kernel as the service's user, so that groups and access lists count."""
    for path in paths:
        _require_visible(path)
        if as_service(["test", "-r", str(path)]).returncode:
            remedy = f"Allow it with `setfacl -m u:{USER}:rX` on that path, or move it under /opt."
            raise InputError(f"{path}: the user {USER} may not read it. {remedy}")


def require_writable(folder: Path) -> None:
    _require_visible(folder)
    if as_service(["test", "-d", str(folder), "-a", "-w", str(folder)]).returncode:
        remedy = f"Make it with `install -d -o {USER} -g {USER}`, or leave log.folder out."
        raise InputError(f"{folder}: the user {USER} cannot write logs there. {remedy}")


def as_service(command: Sequence[str]) -> "subprocess.CompletedProcess[str]":
    groups = [*os.getgrouplist(USER, grp.getgrnam(USER).gr_gid), *device_groups()]
    return _run(command, user=USER, group=USER, extra_groups=groups)


def enable(names: Iterable[str]) -> None:
    _call("systemctl", "daemon-reload")
    _call("systemctl", "enable", *names)


def _require_visible(path: Path) -> None:
    for folder in (*reversed(path.parents), *reversed(path.resolve().parents)):
        if str(folder) in _HIDDEN:
            raise InputError(f"{path}: the service cannot see {folder}. Move it, for example under /opt.")
        if folder.is_dir() and as_service(["test", "-x", str(folder)]).returncode:
            remedy = f"Allow it with `setfacl -m u:{USER}:x` on that folder, or move the file under /opt."
            raise InputError(f"{path}: the user {USER} may not enter {folder}. {remedy}")


def _exists(look_up: Any, name: str) -> bool:
    try:
        return bool(look_up(name))
    except KeyError:
        return False


def _call(*command: str) -> None:
    if (done := _run(command)).returncode:
        raise InputError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def _run(command: Sequence[str], **account: Any) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", cwd="/", env=_ENVIRONMENT, **account
        )
    except OSError as error:
        raise InputError(f"{command[0]}: {error.strerror}. The installer has to run it.") from error
