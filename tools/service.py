"""railloop service install."""

import os
import sys
from pathlib import Path

import railloop
from railloop.config.model import Config
from railloop.config_file import load_config, presets
from railloop.drivers.canopen.settings import CanBus
from railloop.hal.errors import InputError
from railloop.plugin.registry import factory_of
from railloop.policies.loading import shipped_names
from railloop.policies.naming import is_python_class
from railloop.systemd import install
from railloop.systemd.units import INTERFACE_NAME, STATE, USER, render_units
from railloop.tools.common.text import printable

# Reaches every module and each file that the config extends.
_TRIAL = "import sys; from railloop.config_file import load_config; load_config(sys.argv[1])"
_NEXT_STEPS = f"""The service starts at boot, in standby if it has real devices. Next:
  sudo usermod -aG {USER} $USER    lets you use `railloop ctl`, from your next login
  sudo systemctl restart railloop    the first start compiles, and takes longer
  journalctl -fu railloop            its events"""


def install_command(source: str, root: Path | None, *, only_print: bool, force: bool) -> None:
    source = source if source in presets() else str(Path(source).absolute())
    config = load_config(source)
    files = _files(source, config)
    factory = factory_of(config)
    factory.load_calibration()
    log_folder = Path(os.path.normpath(STATE / config.log.folder))
    units = render_units(
        [sys.executable, "-m", "railloop", "run", source, "--service"],
        _bitrates(source, config),
        braking_s=factory.stopping_s,
        groups=install.device_groups(),
        log_folder=log_folder,
    )
    if only_print:
        print("\n".join(f"# {name}\n{text}" for name, text in units.items()), end="")
        return
    if root is None:
        install.require_root_and_systemd()
    due = install.units_to_write(units, root or Path("/"), force=force)
    if root is None:
        install.create_account()
        _require_access(source, files, log_folder)
    install.write_units(due, force=force)
    print(printable("\n".join(f"Wrote {path}" for path in due)) or "The units are up to date.")
    if root is None:
        install.enable(units)
        print(_NEXT_STEPS)
    else:
        print(f"The user {USER} was not created, its access was not checked, and nothing was enabled.")


def _files(source: str, config: Config) -> list[Path]:
    """Return the files that the config names. The service has its own home and working folder."""
    names = {"calibration": config.calibration}
    for key, name in (("policy", config.policy), ("shadow", config.shadow)):
        if name and name not in shipped_names():
            names[key] = name.rpartition(":")[0] if is_python_class(name) and name[-3:] != ".py" else name
    files = {key: Path(name) for key, name in names.items() if name}
    for key, path in files.items():
        if not path.is_absolute():
            raise InputError(
                f"{source}: {key}: the service would not find {path}. Give its full path in your own config."
            )
        if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises where a folder is closed)
            raise InputError(f"{source}: {key}: there is no file {path}. Make it, or correct the name.")
    return list(files.values())


def _bitrates(source: str, config: Config) -> dict[str, int]:
    bitrates: dict[str, int] = {}
    for name, bus in config.connections.items():
        if not isinstance(bus, CanBus) or bus.interface != "socketcan" or not config.real_devices:
            continue
        if not INTERFACE_NAME.fullmatch(bus.channel):
            raise InputError(f"{source}: buses.{name}.channel: give an interface's name, such as can0.")
        if bitrates.setdefault(bus.channel, bus.bitrate) != bus.bitrate:
            raise InputError(f"{source}: buses.{name}.bitrate: {bus.channel} has two. Make them the same.")
    return bitrates


def _require_access(source: str, files: list[Path], log_folder: Path) -> None:
    program = [Path(sys.executable), Path(railloop.__file__)]
    install.require_readable([*program, presets().get(source, Path(source)), *files])
    if not log_folder.is_relative_to(STATE):
        install.require_writable(log_folder)
    if (trial := install.as_service([sys.executable, "-c", _TRIAL, source])).returncode:
        cause = trial.stderr.strip().rpartition("\n")[2]
        raise InputError(
            f"The user {USER} cannot load {source}: {cause} Let it read that, or move it to /opt."
        )
