"""From the paths of a graph to a native target.

Each path is compiled by itself: `rolling` (loops back into arrays), `rearranging` (algebra on
sums), `gradient`, `lowering` (quick forms of functions), `tasks` (kernels, fused in pairs),
`schedule` (loops over blocks) and `assembly` (memory and the table of steps). `routines` runs those
in turn, and `program` joins the paths.
"""

from fastmcmc.tracing.compiler.program import Program

__all__ = ["Program"]
