"""Describes this program to the server, so that its workers see what the program sees."""

import json
import os
import site
import sys
import sysconfig


def client_context(lease: str | None) -> str:
    """The value of the `flare_client` option, which the server keeps from logs and workers."""
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(_import_path())}
    return json.dumps(
        {
            "working_dir": os.getcwd(),
            "environment": {
                name: value for name, value in variables.items() if _is_unicode(name + value)
            },
            "java": None,
            "python": sys.executable,
            "lease": lease,
        }
    )


def _import_path() -> list[str]:
    """What this program has on `sys.path` beyond what any run of its interpreter has.

    The interpreter's own entries are left out so that they cannot hide the job's staged packages.
    """
    built_in = {
        sysconfig.get_path("stdlib"),
        sysconfig.get_config_var("DESTSHARED"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    }
    paths = dict.fromkeys(os.path.abspath(entry) for entry in sys.path)
    return [path for path in paths if path not in built_in and os.path.exists(path)]


def _is_unicode(text: str) -> bool:
    """False for text that holds undecodable bytes, which JSON cannot carry."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
