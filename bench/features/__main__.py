"""Prints the tables of docs/performance.md."""

import argparse
import importlib
import json
import pkgutil
import subprocess
import sys
from pathlib import Path

from bench.features.jobs import Job
from bench.timing import ENVIRONMENT, format_time, print_table
from mcmc_core.cpu import INSTRUCTION_SET

AREAS = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name not in ("__main__", "jobs")
]
# The peers' libraries are held to AVX2 too, as they would be on such a processor.
AVX2 = {
    "FASTMCMC_VECTOR": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def jobs_of(area, pattern):
    members = vars(importlib.import_module(f"bench.features.{area}")).values()
    return [job for job in members if isinstance(job, Job) and pattern in job.name]


def measure_apart(area, pattern, columns, settings):
    """`[job][column]` pairs of seconds from a new process, since settings are read at import."""
    command = [sys.executable, "-m", "bench.features", area, "-k", pattern, "--raw", *columns]
    output = subprocess.check_output(command, env=ENVIRONMENT | settings)
    return json.loads(output.splitlines()[-1])


def format_ratio(ours, peer):
    ratio = peer / ours
    text = f"{ratio:,.0f}" if ratio >= 9.95 else f"{ratio:.1f}" if ratio >= 1 else f"{ratio:.2f}"
    return text if ratio >= 1 else f"**{text}**"


def format_count(count):
    for suffix, size in ("M", 10**6), ("k", 10**3):
        if count >= size:
            return f"{count / size:.3g}{suffix}"
    return f"{count:g}"


def print_area(area, pattern):
    columns, times = ["Tiny", "Usual", "Large"], measure_apart(area, pattern, "012", {})
    if INSTRUCTION_SET == "avx512":
        columns.append("Usual, AVX2")
        times = [a + b for a, b in zip(times, measure_apart(area, pattern, "1", AVX2), strict=True)]
    rows = [
        [
            job.name,
            job.peer,
            f"{', '.join(map(format_count, job.sizes))} {job.unit}",
            format_time(pairs[1][0]),
            *(format_ratio(*pair) for pair in pairs),
        ]
        for job, pairs in zip(jobs_of(area, pattern), times, strict=True)
    ]
    print(f"== {area}, {INSTRUCTION_SET} ==")
    print_table(["Call", "Peer", "Sizes", "Usual time", *columns], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, help=f"any of {', '.join(AREAS)}")
    parser.add_argument("-k", default="", help="only the calls whose name contains this")
    parser.add_argument("--raw", nargs="+", type=int, help="print the seconds at these sizes, 0-2")
    options = parser.parse_args()
    for area in options.areas:
        if options.raw:
            jobs = jobs_of(area, options.k)
            print(json.dumps([[job.measure(job.sizes[i]) for i in options.raw] for job in jobs]))
        else:
            print_area(area, options.k)


if __name__ == "__main__":
    main()
