"""Which library calls are pure: given plain data, they only compute a result from it."""

import functools
import inspect
import sys
from typing import Any

import numpy as np


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SCALARS = frozenset(
    {bool, int, float, complex, str, bytes, range, type(None), type(...), np.str_}
    | {np.dtype(code).type for code in "?bhilqBHILQefdgFDGMm"}
)

_MODULES = frozenset(
    {"math", "cmath", "numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks"}
    | {
        f"numpy.polynomial.{name}"
        for name in words("polynomial chebyshev legendre hermite hermite_e laguerre polyutils")
    }
    | {
        f"scipy.{name}"
        for name in words(
            "special linalg integrate interpolate ndimage signal signal.windows fft stats "
            "constants spatial.distance"
        )
    }
)
# They use files or global settings, or give a way round the bookkeeping of arrays.
_IMPURE = words(
    "load loadtxt genfromtxt fromfile fromregex save savez savez_compressed savetxt "
    "memmap info test show_config show_runtime seterr seterrcall geterr geterrcall "
    "setbufsize errstate set_printoptions get_printoptions printoptions frombuffer "
    "from_dlpack ndarray nditer nested_iters as_strided matrix asmatrix bmat "
    "may_share_memory shares_memory set_workers set_backend set_global_backend "
    "register_backend skip_backend quad_explain copyto put put_along_axis place putmask "
    "fill_diagonal"
)
_PANDAS_FUNCTIONS = words("Series DataFrame Categorical concat factorize get_dummies isna notna")
_RANDOM_OPTIONS = frozenset({"rng", "random_state", "seed"})
_OBJECT_MODULES = (
    "scipy.stats._",
    "scipy.interpolate._",
    "scipy.sparse._",
    "numpy.polynomial.",
    "numpy.dtypes",
    "numpy.linalg",
)
_OBJECT_TYPES = (
    np.poly1d,
    np.finfo,
    np.iinfo,
    type(np.r_),
    type(np.c_),
    type(np.s_),
    type(np.mgrid),
)

_ARRAY_METHODS = words(
    "all any argmax argmin argsort astype choose clip compress conj conjugate copy "
    "cumprod cumsum diagonal dot flatten item max mean min nonzero prod ravel repeat "
    "reshape round searchsorted squeeze std sum swapaxes take tolist trace transpose var "
    "is_integer"
)
_PANDAS_METHODS = _ARRAY_METHODS | words(
    "assign transform "
    "abs add between count diff div drop dropna fillna get get_group get_loc groupby head "
    "idxmax idxmin isin isna isnull items iterrows itertuples keys map mask median mul "
    "notna notnull nunique pow quantile reindex reset_index set_index shift size "
    "sort_index sort_values sub tail to_dict to_list to_numpy unique value_counts where"
)
OBJECT_METHODS = words(
    "__call__ logpdf pdf logpmf pmf cdf logcdf sf logsf ppf isf mean median var std "
    "entropy interval support moment evaluate derivative antiderivative integrate "
    "integral ev deriv integ dot toarray transpose sum tocsr"
)


def is_library_module(name: str) -> bool:
    return name.partition(".")[0] in ("math", "cmath", "numpy", "scipy")


def library_name(function: Any) -> str | None:
    """The public name of a function or class of a numerical library, such as `numpy.sum`."""
    module, name = getattr(function, "__module__", None), getattr(function, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str):
        return None
    public = module.partition("._")[0]
    if module.partition(".")[0] == "pandas":
        public = "pandas"
    elif not is_library_module(public):
        return None
    return f"{public}.{name}" if getattr(sys.modules.get(public), name, None) is function else None


@functools.lru_cache(maxsize=1024)
def is_pure(name: str) -> bool:
    module, _, short = name.rpartition(".")
    if module == "pandas":
        return short in _PANDAS_FUNCTIONS
    if module not in _MODULES or short in _IMPURE:
        return False
    if module in ("scipy.stats", "scipy.interpolate"):
        try:
            options = inspect.signature(getattr(sys.modules[module], short)).parameters
        except ValueError:
            return False
        return _RANDOM_OPTIONS.isdisjoint(options)
    return True


def is_pure_ufunc(function: Any) -> bool:
    """Ufuncs made by `frompyfunc` hide a Python function; they have only object loops."""
    return type(function) is np.ufunc and "(vectorized)" not in function.__name__


def is_pandas(value: Any) -> bool:
    kind = type(value)
    return kind is not np.ndarray and str(kind.__module__).partition(".")[0] == "pandas"


def is_table(value: Any) -> bool:
    """Whether it is a Series or a DataFrame."""
    return is_pandas(value) and hasattr(value, "iloc")


def is_library_object(value: Any) -> bool:
    """Whether it is a distribution, an interpolator or the like, and not a user's subclass."""
    kind = type(value)
    if not (str(kind.__module__).startswith(_OBJECT_MODULES) or kind in _OBJECT_TYPES):
        return False
    inner = getattr(value, "__dict__", {}).get("dist")  # of a frozen distribution
    return inner is None or is_library_object(inner)


def is_distribution(value: Any) -> bool:
    """Whether it is one of SciPy's distributions, before it is frozen."""
    kind = type(value)
    return str(kind.__module__).startswith("scipy.stats._") and kind.__name__.endswith("_gen")


def is_pure_method(owner: Any, name: str) -> bool:
    if isinstance(owner, np.ndarray | np.generic | int | float | complex):
        return name in _ARRAY_METHODS
    if is_pandas(owner):
        return name in _PANDAS_METHODS
    return name in OBJECT_METHODS
