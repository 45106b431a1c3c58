"""Chooses the instruction set that the vector modules run on."""

import os

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define CPU_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define CPU_HAS(feature) 0
    #endif
    #define CPU_HAS_AVX2 (CPU_HAS("avx2") && CPU_HAS("fma") && CPU_HAS("bmi2"))
    #define CPU_HAS_AVX512 (CPU_HAS_AVX2 && CPU_HAS("avx512f") && CPU_HAS("avx512dq") \\
                            && CPU_HAS("avx512vl") && CPU_HAS("avx512bw"))
    """
    bint CPU_HAS_AVX2
    bint CPU_HAS_AVX512

SUPPORTED = ["baseline"]
if CPU_HAS_AVX2:
    SUPPORTED.append("avx2")
if CPU_HAS_AVX512:
    SUPPORTED.append("avx512")
INSTRUCTION_SET = os.environ.get("FASTMCMC_VECTOR") or SUPPORTED[len(SUPPORTED) - 1]
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(
        f"FASTMCMC_VECTOR is {INSTRUCTION_SET!r}, but this processor runs only {SUPPORTED}"
    )


def use_vector_modules(package_path):
    """Let a package import its modules that were compiled once per instruction set."""
    package_path.append(os.path.join(package_path[0], INSTRUCTION_SET))
