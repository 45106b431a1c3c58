"""From a Python function to a native program.

`language` interprets the function, `values` and `library` turn what it computes into a `graph`,
and `compiler` makes a target of that. `tracer` runs them and checks the result.
"""

from fastmcmc.tracing.errors import NativeFailure
from fastmcmc.tracing.snapshot import TracedFunction, trace
from fastmcmc.tracing.tracer import TracedModel, trace_model

__all__ = ["NativeFailure", "TracedFunction", "TracedModel", "trace", "trace_model"]
