"""The posteriors of `tests/posteriors.py`, each for the peer that samples it fastest.

Each function compiles its model and returns `run(seed)`, which takes 4 chains through 1,000 steps
of warm-up and 1,000 draws on one core, and gives (seconds, {name: (chain, draw, ...)}).
"""

import logging
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from tests.posteriors import data, gauss100_factor

CHAINS, STEPS = 4, 1000


def nutpie_run(compiled, *, low_rank):
    import nutpie

    def run(seed):
        start = time.perf_counter()
        sampler = nutpie.sample(
            compiled,
            chains=CHAINS,
            tune=STEPS,
            draws=STEPS,
            cores=1,
            seed=seed,
            progress_bar=False,
            save_warmup=False,
            low_rank_modified_mass_matrix=low_rank,
            blocking=False,
        )
        finished = False
        while not finished:  # so that its conversion to ArviZ is not timed
            with suppress(TimeoutError):
                finished = sampler.is_finished
        seconds = time.perf_counter() - start
        return seconds, {name: values.values for name, values in sampler.wait().posterior.items()}

    return run


def from_pymc(build, *, low_rank):
    import nutpie
    import pymc

    with pymc.Model() as model:
        build(pymc)
    return nutpie_run(nutpie.compile_pymc_model(model), low_rank=low_rank)


def from_numpyro(model):
    """All chains run under one compiled loop, which is far faster than NumPyro's own driver."""
    import jax
    import numpyro
    from numpyro.infer import hmc, util

    numpyro.enable_x64()
    start, potential, constrain, _ = util.initialize_model(jax.random.key(0), model)
    initialize, step = hmc.hmc(potential, algo="NUTS")

    def advance(state, _):
        state = step(state)
        return state, state.z

    def chain(key):
        state = initialize(start.z, STEPS, rng_key=key)
        free = jax.lax.scan(advance, state, length=2 * STEPS)[1]
        return jax.vmap(constrain)(jax.tree.map(lambda values: values[STEPS:], free))

    def keys(seed):
        return jax.random.split(jax.random.key(seed), CHAINS)

    compiled = jax.jit(lambda keys: jax.lax.map(chain, keys)).lower(keys(0)).compile()

    def run(seed):
        chain_keys, started = keys(seed), time.perf_counter()
        draws = jax.block_until_ready(compiled(chain_keys))
        return time.perf_counter() - started, jax.tree.map(np.asarray, draws)

    return run


def eight_schools():
    y, sigma = data("eight_schools", "y", "sigma")

    def build(pm):
        z, mu, tau = pm.Normal("z", shape=8), pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", mu + tau * z, sigma, observed=y)

    return from_pymc(build, low_rank=False)


STAN_SCHOOLS = """
data { vector[8] y; vector[8] sigma; }
parameters { vector[8] z; real mu; real<lower=0> tau; }
model { z ~ std_normal(); mu ~ normal(0, 5); tau ~ cauchy(0, 5); y ~ normal(mu + tau * z, sigma); }
"""


def eight_schools_stan():
    """Timed by Stan's own clock, without starting processes or reading their files."""
    import cmdstanpy

    logging.getLogger("cmdstanpy").disabled = True
    folder = tempfile.TemporaryDirectory()
    source = Path(folder.name, "schools.stan")
    source.write_text(STAN_SCHOOLS)
    model = cmdstanpy.CmdStanModel(stan_file=source, stanc_options={"O1": True})
    y, sigma = data("eight_schools", "y", "sigma")

    def run(seed):
        fit = model.sample(
            {"y": y, "sigma": sigma},
            chains=CHAINS,
            parallel_chains=1,
            seed=seed,
            show_progress=False,
            output_dir=folder.name,
        )
        draws = {name: values.values for name, values in fit.draws_xr(["z", "mu", "tau"]).items()}
        reports = "".join(Path(name).read_text() for name in fit.csv_files)
        return sum(map(float, re.findall(r"(\S+) seconds \(Total\)", reports))), draws

    return run


def kidiq():
    score, iq = data("kidiq", "kid_score", "mom_iq")

    def build(pm):
        beta, sigma = pm.Flat("beta", shape=2), pm.HalfCauchy("sigma", 2.5)
        pm.Normal("score", beta[0] + beta[1] * iq, sigma, observed=score)

    return from_pymc(build, low_rank=True)


def ark():
    y, order = data("arK", "y", "K")
    lags = np.column_stack([y[order - k : -k] for k in range(1, order + 1)])

    def build(pm):
        alpha, beta = pm.Normal("alpha", 0, 10), pm.Normal("beta", 0, 10, shape=int(order))
        pm.Normal("y", alpha + lags @ beta, pm.HalfCauchy("sigma", 2.5), observed=y[order:])

    return from_pymc(build, low_rank=True)


def garch():
    import jax
    import numpyro
    from numpyro import distributions

    y, first = data("garch", "y", "sigma1")

    def flat(name, support):
        return numpyro.sample(name, distributions.ImproperUniform(support, (), ()))

    def model():
        mu = flat("mu", distributions.constraints.real)
        alpha0 = flat("alpha0", distributions.constraints.positive)
        alpha1 = flat("alpha1", distributions.constraints.unit_interval)
        share = flat("share", distributions.constraints.unit_interval)
        beta1 = numpyro.deterministic("beta1", share * (1 - alpha1))
        squares = (y - mu) ** 2
        variance = jax.lax.scan(
            lambda last, shock: (shock + beta1 * last, last),
            jax.numpy.asarray(first**2, float),
            alpha0 + alpha1 * squares,
        )[1]
        fit = -0.5 * (squares / variance + jax.numpy.log(variance)).sum()
        numpyro.factor("y", fit + jax.numpy.log1p(-alpha1))

    return from_numpyro(model)


def diamonds():
    x, y = data("diamonds", "X", "Y")
    centred = x[:, 1:] - x[:, 1:].mean(axis=0)

    def build(pm):
        mean = pm.StudentT("Intercept", 3, mu=8, sigma=10) + centred @ pm.Normal("b", shape=24)
        pm.Normal("y", mean, pm.HalfStudentT("sigma", 3, 10), observed=y)

    return from_pymc(build, low_rank=True)


def mixture():
    import numpyro
    from jax import numpy as jnp
    from numpyro import distributions

    (y,) = data("low_dim_gauss_mix", "y")

    def model():
        ordered = distributions.ImproperUniform(distributions.constraints.ordered_vector, (), (2,))
        mu = numpyro.sample("mu", ordered)
        sigma = numpyro.sample("sigma", distributions.HalfNormal(jnp.full(2, 2.0)))
        theta = numpyro.sample("theta", distributions.Beta(5.0, 5.0))
        one = jnp.log(theta / sigma[0]) - 0.5 * ((y - mu[0]) / sigma[0]) ** 2
        two = jnp.log((1 - theta) / sigma[1]) - 0.5 * ((y - mu[1]) / sigma[1]) ** 2
        numpyro.factor("y", jnp.logaddexp(one, two).sum() - (mu**2).sum() / 8)

    return from_numpyro(model)


def wells():
    from nutpie.compiled_pyfunc import from_pyfunc

    switched, distance = data("wells_data", "switched", "dist")
    design = np.vstack([np.ones(len(distance)), distance / 100])
    totals = design @ switched

    def value_and_gradient(x):
        grown = 1 + np.exp(x @ design)
        return totals @ x - np.log(grown).sum(), totals - design @ (1 - 1 / grown)

    def expand(x):
        return {"alpha": np.array(x[0]), "beta": np.array(x[1])}

    compiled = from_pyfunc(
        2,
        lambda: value_and_gradient,
        lambda *_: expand,
        [np.dtype(float)] * 2,
        [(), ()],
        ["alpha", "beta"],
    )
    return nutpie_run(compiled, low_rank=True)


def radon():
    level, floor, county, count = data("radon_mn", "log_radon", "floor_measure", "county_idx", "J")

    def build(pm):
        z = pm.Normal("z", shape=int(count))
        intercepts = pm.Normal("mu", 0, 10) + pm.HalfNormal("sigma_a") * z
        mean = intercepts[county - 1] + pm.Normal("beta", 0, 10) * floor
        pm.Normal("level", mean, pm.HalfNormal("sigma_y"), observed=level)

    return from_pymc(build, low_rank=False)


def gauss100():
    factor = gauss100_factor()
    precision = np.linalg.inv(factor.T @ factor)

    def build(pm):
        x = pm.Flat("x", shape=100)
        pm.Potential("density", -0.5 * x @ (precision @ x))

    return from_pymc(build, low_rank=True)


PEERS = {
    "eight_schools": {"nutpie, diagonal": eight_schools, "CmdStan": eight_schools_stan},
    "kidiq": {"nutpie, low-rank": kidiq},
    "ark": {"nutpie, low-rank": ark},
    "garch": {"NumPyro": garch},
    "diamonds": {"nutpie, low-rank": diamonds},
    "mixture": {"NumPyro": mixture},
    "wells": {"nutpie, low-rank": wells},
    "radon": {"nutpie, diagonal": radon},
    "gauss100": {"nutpie, low-rank": gauss100},
}
