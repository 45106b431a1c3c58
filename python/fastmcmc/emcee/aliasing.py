"""Making `import emcee` resolve to this package."""

import importlib
import pkgutil
import sys
import warnings
from pathlib import Path

PACKAGE = "fastmcmc.emcee"
# Worker processes that start afresh inherit `sys.path`, though not `sys.modules`.
SHIM = str(Path(__file__).with_name("shim"))


def alias() -> None:
    """Make `import emcee` give this package from now on, here and in worker processes.

    Call it before importing the code that uses emcee.
    """
    package = sys.modules[PACKAGE]
    known = sys.modules.get("emcee", package)
    if known is not package and hasattr(known, "EnsembleSampler"):
        warnings.warn(
            "emcee is already imported, and the modules that imported it keep it; call "
            "fastmcmc.emcee.alias() before importing them",
            stacklevel=2,
        )
    for name in [name for name in sys.modules if name.startswith("emcee.")]:
        del sys.modules[name]
    sys.modules["emcee"] = package
    for found in pkgutil.walk_packages(package.__path__, f"{PACKAGE}."):
        if not found.name.startswith((f"{PACKAGE}.shim", f"{PACKAGE}.__main__")):
            sys.modules[found.name.removeprefix("fastmcmc.")] = importlib.import_module(found.name)
    if SHIM not in sys.path:
        sys.path.insert(1, SHIM)
