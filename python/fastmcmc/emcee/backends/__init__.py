"""Where a sampler stores its chain."""

from importlib.util import find_spec

from fastmcmc.emcee.backends.backend import Backend
from fastmcmc.emcee.backends.hdf import HDFBackend, TempHDFBackend

__all__ = ["Backend", "HDFBackend", "TempHDFBackend", "get_test_backends"]


def get_test_backends() -> list[type]:
    """The back ends that can be made without arguments here, for use in a `with` statement."""
    return [Backend, TempHDFBackend] if find_spec("h5py") else [Backend]
