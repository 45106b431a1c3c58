"""pytest-benchmark comparisons with pure Python: pytest bench --benchmark-group-by=func"""

import pytest

from bench import baselines, sampling

STEPS = 40_000


@pytest.mark.parametrize("side", ["traced", "callback", "python"])
def test_random_walk(benchmark, side):
    kernel, factor = sampling.tuned_walk()
    if side == "python":
        arguments = sampling.LOG_PROB, sampling.X0, factor, STEPS, sampling.DATA
        draws = benchmark(baselines.random_walk, *arguments)
    else:
        draws = benchmark(sampling.walk, kernel, STEPS, native=side == "traced").draws
    assert draws.reshape(STEPS, 3)[:, 0].mean() == pytest.approx(1.5, abs=0.15)
