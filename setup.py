"""Builds the Cython core. FASTMCMC_CHECKED=1 turns bounds checks on."""

import os
import platform
import shutil
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

if sys.platform == "win32":
    sys.exit("fastmcmc needs Linux or macOS, and GCC or Clang. On Windows, install it in WSL.")

CHECKED = os.environ.get("FASTMCMC_CHECKED") == "1"
# Apart, because neither Cython nor setuptools builds again when only its options change.
BUILD = Path("build", "checked") if CHECKED else Path("build")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
}
# An implicit fused multiply-add would round differently from NumPy, and so flip branch guards.
FLAGS = ["-O2", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
LAST_FLAGS = ["-O1", "-g1"] if CHECKED else []  # quick to compile, and with line numbers

# A module that starts with this line is compiled once for each instruction set, into a folder of
# that name. mcmc_core.cpu chooses the folder at import.
VECTOR_MARK = "# Compiled once per instruction set."
INSTRUCTION_SETS = {"baseline": []}
if platform.machine() == "x86_64":
    AVX2 = ["-mavx2", "-mfma", "-mbmi2", "-mpopcnt"]
    AVX512 = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX2 + AVX512}

# Typed memoryviews are compiled once, here, instead of into every module.
SHARED = "mcmc_core._shared"


def extension(name: str, source: str, flags: list[str], depends: list[str]) -> Extension:
    return Extension(
        name,
        [source],
        include_dirs=["src", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags + LAST_FLAGS,
        depends=depends,
    )


def per_instruction_set(module: Extension) -> list[Extension]:
    package, _, name = module.name.rpartition(".")
    variants = []
    for label, flags in INSTRUCTION_SETS.items():
        # Each variant needs a source path of its own, or their object files would collide.
        source = BUILD / label / f"{module.name}.c"
        source.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(module.sources[0], source)
        Path("src", *package.split("."), label).mkdir(exist_ok=True)
        variants.append(
            extension(f"{package}.{label}.{name}", str(source), ["-O3", *flags], module.depends)
        )
    return variants


def extensions() -> list[Extension]:
    sources = {
        ".".join(path.with_suffix("").parts[1:]): path
        for path in sorted(Path("src").rglob("*.pyx"))
    }
    BUILD.mkdir(parents=True, exist_ok=True)
    modules = cythonize(
        [extension(name, str(path), [], []) for name, path in sources.items()]
        + [extension(SHARED, str(BUILD / "_shared.c"), [], [])],
        build_dir=str(BUILD),
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        nthreads=os.cpu_count(),
    )
    built = []
    for module in modules:
        vector = module.name != SHARED and sources[module.name].read_text().startswith(VECTOR_MARK)
        built += per_instruction_set(module) if vector else [module]
    return built


if __name__ == "__main__":
    options = {"build": {"build_base": str(BUILD)}, "build_ext": {"parallel": os.cpu_count()}}
    setup(ext_modules=extensions(), options=options)
