"""Each traced function of NumPy, SciPy and pandas, against the function itself."""

import cmath
import linecache
import math

import numpy as np
import pandas as pd
import pytest
import scipy.fft
from scipy import integrate, interpolate, linalg, ndimage, signal, sparse, spatial, special, stats

import fastmcmc as fm
from fastmcmc.tracing.library.families import FAMILIES
from tests.tracing.compare import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

X0 = [0.7, 1.3, -0.4, 2.1, 0.25, 1.7]
u = np.linspace(0.1, 2.0, 6)
grid = np.linspace(-8, 12, 15)
NAMES = {
    **{m.__name__.split(".")[-1]: m for m in (integrate, interpolate, linalg, ndimage, signal)},
    "cmath": cmath,
    "math": math,
    "np": np,
    "scipy": scipy,
    "special": special,
    "spatial": spatial,
    "pd": pd,
    "kde": stats.gaussian_kde(u**2, weights=u),
    "ragged": np.array([u, u[:2]], dtype=object),
    "surface": interpolate.RectBivariateSpline(grid, u, np.sin(np.outer(grid, u) / 4), ky=2),
    "stats": stats,
    "u": u,
    "grid": grid,
    "A": np.random.default_rng(1).standard_normal((6, 6)),
    "S": sparse.random(4, 6, 0.5, random_state=1).tocsr(),
    "I": np.eye(2),
    "ints": np.array([2, 0, 1, 1, 4, 0]),
    "chances": np.array([-0.1, 0, 0.01, 0.5, 0.9, 1, 1.2, np.nan]),
    "points": np.array([-3, -0.4, 0, 0.7, 1, 2.5, 9, np.nan]),
    "counts": np.array([-1, 0, 1, 2.5, 3, 7, 9, np.nan]),
    "long": np.linspace(0, 9, 701),
    "image": np.random.default_rng(2).standard_normal((30, 27)),
    "MODES": ("full", "same", "valid"),
    "u32": u.astype(np.float32),
    "frame": pd.DataFrame({"a": u, "b": [1, np.nan, 3, 2, 5, 4]}, index=list("uvwxyz")),
    "frozen": stats.gamma(2.0, scale=3.0),
    "normal2": stats.multivariate_normal([0, 1], [[2, 0.5], [0.5, 1]]),
    "line": interpolate.interp1d(grid, np.sin(grid)),
    "cubic": interpolate.interp1d(
        grid, np.sin(grid), "cubic", bounds_error=False, fill_value=(1, 2)
    ),
    "rows": interpolate.interp1d(grid, np.outer(grid, u) ** 2, axis=0, fill_value="extrapolate"),
    "spline": interpolate.CubicSpline(grid, np.sin(grid)),
    "smooth": interpolate.UnivariateSpline(grid, np.sin(grid), s=1, ext=3),
    "pchip": interpolate.PchipInterpolator(grid, np.sin(grid), extrapolate=False),
    "bspline": interpolate.make_interp_spline(grid, np.sin(grid), k=2),
    "table": interpolate.RegularGridInterpolator(
        (grid, u), np.outer(np.sin(grid), u), bounds_error=False, fill_value=-1.0
    ),
}
TEMPLATE = """def function(t):
    a, b, c = t[:3]
    M = t.reshape(2, 3)
    K = M @ M.T + I
    result = np.ravel(np.array({}))
    return np.sum(result * np.cos(np.arange(result.size)))
"""

SMOOTH = """
np.fft.irfft(np.fft.rfft(np.sin(a * long)) * np.exp(1j * b * np.arange(351) / 99), 701)
np.fft.ifft(np.fft.fft(np.exp(1j * a * long), 300, norm="ortho") * b, 310, norm="forward").imag
np.fft.irfft2(np.fft.rfft2(np.sin(a * image), (40, 26)) ** 2) / 99
abs(np.fft.fftshift(np.fft.fft2(image * a + b))) + np.fft.ifftn(np.cos(c * image)).real
np.r_[np.fft.fft(M, axis=0).imag.ravel(), np.fft.irfftn(M + 1j * a, (3, 5), (0, 1)).ravel()]
np.hstack([signal.fftconvolve(np.sin(a * long), np.cos(b * long[:650]), m) for m in MODES]) / 99
signal.fftconvolve(np.sin(a * image), image[:26, :25] * b + c, "same") / 99
np.hstack([np.convolve(np.sin(a * long[:90]), np.cos(b * grid), m) for m in MODES])
signal.convolve2d(np.sin(a * image), M, "same") + signal.convolve2d(M, image)[1:, 2:]
scipy.fft.irfft(scipy.fft.rfft(t) ** 2, 7) + scipy.fft.fft2(M).imag[1, 1]
np.convolve(np.r_[np.nan, grid], t)[6:] + np.convolve(np.sqrt(np.r_[-b, grid + 9]), t)[6:]
np.hstack(linalg.lstsq(np.c_[u, t], u**2))
np.r_[np.logaddexp.accumulate(40 * t), np.logaddexp.accumulate(A * t, axis=1)[2]]
special.voigt_profile(grid * a, b, t[4]) + special.eval_legendre(5, np.sin(grid * c))
special.betaln(np.exp(grid * a), b) + special.betaln(grid + 9, np.exp(grid * c / 9))
abs(np.polyval([1, a, b], 1j * u) + np.polyval(t * 1j, u) + np.polyval([1j, 2], t))
abs(cmath.exp(1j * a) + cmath.sqrt(b) + cmath.log(c + 1j)) + cmath.phase(a - 1j * b)
(s := frame.a * t).loc[["w", "u"]].values + s.loc["x"] + s.v + s.loc[s > 0.5].sum()
[np.nanmedian(frame.b.values * t), np.nanmedian(np.sqrt(t[:5]))]
np.linalg.eigvalsh(A * t) + linalg.eigvalsh(A * t, lower=False)
np.linalg.eigvalsh(A * t + 1j * a * A.T, "U")
np.vstack(np.linalg.eigh(A * t))
np.linalg.eigh(np.kron(K, I)).eigenvalues
np.r_[np.linalg.svd(M, compute_uv=False), linalg.svdvals(M.T), np.linalg.svd(M).S]
[np.linalg.norm(M, 2), np.linalg.norm(M, "nuc"), np.linalg.cond(K)]
np.linalg.pinv(M) + np.linalg.pinv(M.T).T + linalg.pinv(M)
np.linalg.pinv(np.outer(t, u + a), 1e-10)
np.hstack(np.linalg.lstsq(np.c_[u, np.sin(a * u), t], u**2))
np.hstack(np.linalg.lstsq(np.c_[t, 0 * t, u], u**2, rcond=1e-10)[:3])
np.polyfit(u, t, 2) + np.polyfit(t, u, 2, w=u) + np.polynomial.polynomial.polyfit(u, t, 2)
abs(np.linalg.solve(K + 1j * M[:, 1:], [1, b]) + np.linalg.solve(K, [1j * a, 2]))
np.linalg.inv(np.array([K + 1j * M[:, 1:], K * (2 - 1j)])).imag
linalg.expm(1j * K / 9).imag
special.lambertw(u * np.exp(a)).real
(special.hankel1(0, u * np.exp(a)) * special.hankel2(3, u + b * b)).imag
[special.spherical_jn(n, np.r_[0, grid * a, 40 * b]) for n in (0, 1, 4, 15)]
special.jv(0, grid * a) + special.jv(1, grid * b) + special.jvp(2, grid * c)
integrate.fixed_quad(lambda x, k: np.sin(k * x), a, b, args=(c,), n=7)[0]
stats.wishart.logpdf(K, 2 + a * a, I + b * b) + stats.invwishart.logpdf(K, 4, I + c * c)
(frame.b * t).shift(2).fillna(c) + (frame.b * t).diff(-1).fillna(0.0)
(frame.b * t).dropna().iloc[1:].sum() + (frame.a * t).iloc[::-2].tail(2).reset_index(drop=True)
(frame.a * t).where(frame.b > 2, c) + frame.a.mask(frame.a > 1, t)
frame.b.map({1: a, 3: b, 5: 0.5}).fillna(c) + frame.b.map(pd.Series(t, range(6))).fillna(0)
frame.a.apply(lambda x: math.sin(a * x)) + (frame.a * b).map(math.cos)
frame.apply(lambda row, k: row.a * k + b, axis=1, args=(a,))
t[::-1] * t[[0, 0, 1, 5, -1, 2]] / (1 + t[None].T ** 2)
[M.sum(axis=0), M.mean(0), M.var(axis=0, ddof=1), M.std(0), M.prod(0), M.max(0), np.ptp(M, 0)]
[np.nansum(t * frame.b.values), np.nanmean(t * frame.b.values), np.nanstd(t * frame.b.values)]
np.concatenate([M.cumsum(1).ravel(), t.cumprod(), np.diff(t, 2), np.diff(t, prepend=0)])
np.hstack([np.roll(t, 2), np.tile(t[:2], 2), np.repeat(t, ints), np.flip(t), np.delete(t, 1), a])
np.vstack([np.column_stack([t, u]), np.stack([t, u], axis=1), np.c_[t, u]])
np.r_[a, t, 0.0, np.append(t, b), np.insert(t, 1, c), np.pad(t, 2), np.pad(t, 1, mode="edge")]
np.block([[K, I], [np.diag(t[:2]), np.tril(K)]]) + linalg.block_diag(K, I) + linalg.toeplitz(t[:4])
np.meshgrid(t, u[:2])[0] * np.full((2, 6), a) + np.full_like(u, b) + np.linspace(a, b, 6)
np.split(t, 3)[1] * np.take(t, [1, 4]) + np.diag(K) + np.trace(K) + np.logspace(c, a, 2)
np.clip(t, 0, a + 0.9) + np.where(t > 1, t, u) + np.select([t < 0, t > 2], [u, t], 5) + np.sinc(t)
np.polyval(t[:3], u) + np.poly1d(t)(u) + np.polynomial.polynomial.polyval(u, t)
np.polynomial.legendre.legval(u, t) + np.polynomial.chebyshev.chebval(t, u)
np.gradient(t) + np.gradient(t**2, u) + np.average(t, weights=u) + np.median(t) + np.sort(t)
np.cross(t[:3], t[3:]) + np.outer(t, u)[1, :3] + np.kron(t[:3], [a])
[np.trapezoid(t, u), np.trapezoid(u, t), integrate.simpson(t, x=u), np.linalg.norm(t), np.vdot(t, u)]
integrate.cumulative_trapezoid(t, u, initial=0) + np.maximum.accumulate(t) + np.logaddexp.reduce(t)
np.add.outer(t, u) @ A + A.dot(t) + np.bincount(ints, weights=t, minlength=6) + (S @ t).sum()
np.einsum("ij,kj,k->i", M, M, t[:2]) + np.einsum("ii", K) + np.einsum("...j,j", M, u[:3])
np.tensordot(M, M.T, 1) + np.linalg.matrix_power(K, 3) + np.inner(M, M) + np.einsum("ii->i", K)
np.linalg.cholesky(K) + linalg.cholesky(K) + np.linalg.inv(K) + linalg.inv(K) + linalg.expm(-K)
np.linalg.solve(K, M) + linalg.solve(K, M, assume_a="pos") + linalg.cho_solve(linalg.cho_factor(K), M)
linalg.solve_triangular(K, t[:2], lower=True) + np.linalg.slogdet(K).logabsdet + np.linalg.det(K)
np.linalg.inv(np.stack([K, K + I])) * np.linalg.det(np.stack([K, K + I]))
special.softmax(M, 1) + special.log_softmax(M) + special.logsumexp(M, 0) + special.logsumexp(t, b=u)
special.erf(t) + special.expit(t) + special.gammaln(t) + special.xlogy(ints, t**2) + special.j1(t)
np.abs(np.exp(1j * t) / (1 + 1j * a * u) + np.sqrt(t + 2j)) + np.angle((t + 1j) ** 3) + np.tanh(t + 1j).imag
np.real(np.conj(t + 1j) @ (u * 1j + t)) + np.abs(np.fft.rfft(t)) ** 2
special.wofz(5 * t + 1j * u * a**2).real + special.wofz(t + 1j).imag
np.r_[np.percentile(t, [10, 60]), spatial.distance.squareform(spatial.distance.pdist(M.T))[1], stats.gamma(b**2).mean()]
np.hstack([kde.logpdf(t), kde(a), surface(a, u + b)[0], surface.ev(t, u), interpolate.splev(t, bspline.tck)])
np.polynomial.Polynomial(t)(u) + np.apply_along_axis(lambda row: row @ t, 1, A) + np.max(t, initial=3) + np.cov(M).sum()
stats.multivariate_t.logpdf(A[:, :2], t[:2], K, df=1 + a**2) + special.polygamma(1, t**2) + ragged[1].sum() * a
integrate.quad(lambda z, m: (m * (1 + z) ** 3 + 1 - m) ** -0.5, 0, 1 + np.tanh(b) / 9, args=special.expit(a))[0]
pd.Series(t, index=list("uvwxyz"))["w"] * pd.DataFrame(dict(k=u)).k.values + (frame * a).mean().values.sum()
special.eval_hermite(ints, t) + special.eval_hermitenorm(3, a) + signal.lfilter([a, b, c], 2.0, u)
np.hstack([*special.sici(t), *special.fresnel(a * u), *special.airy(t), *special.shichi(b)])
np.hstack([*np.linalg.lstsq(A[:, :3], t**2, rcond=None), np.linalg.lstsq(A[:2], K)[0].ravel()])
np.fft.irfft(np.fft.rfft(t) * np.exp(1j * a * u[:4]))
np.r_[np.convolve(t, u[:4], "same"), np.convolve(u[:3], t), np.convolve(t[:2], t, "valid"), np.correlate(t, u[:2], "same")]
signal.fftconvolve(np.outer(t, u), M, mode="same") + ndimage.convolve(np.outer(t, u), M) + signal.convolve2d(A, M, "same")
ndimage.gaussian_filter1d(t, 2.0) + ndimage.gaussian_filter(u, 0.4 + a**2 / 9, mode="nearest") + ndimage.uniform_filter1d(t, 4)
ndimage.convolve1d(t, u[:4], mode="wrap") + ndimage.correlate1d(u, t[:4], mode="constant", cval=2.0)
signal.lfilter([1, b], [2, c, 0.1], u) + signal.savgol_filter(t, 5, 2) + np.hstack(signal.lfilter([a], [1, c], t, zi=[b]))[1:]
np.interp(t, u, u**2) + np.interp(u, grid[4:10], t, left=1.0) + np.interp(u, grid + a, np.sin(grid))
line(t) + cubic(t) + spline(t) + smooth(t) + pchip(t) + bspline(t) + rows(a)
interpolate.CubicSpline(u, t)(u * b) + interpolate.interp1d(u, t, "cubic")(1.0) + interpolate.interp1d(grid + a, grid**2)(u)
table(np.column_stack([t, u * 0.9])) + table((a, 1.0)) + table([a, b])
[(a * frame.b).sum(), np.mean(frame.b - t), (frame.b * b).std(), np.std(frame["b"] * b), (c * frame.a).abs().max()]
(a * frame.a + frame.a[::-1] * b).values + (frame[["a"]] @ t[:1]).to_numpy() + np.exp(c * frame.a).iloc[2]
frozen.logpdf(t**2) + normal2.logpdf(M.T).sum() + stats.norm(a, scale=b).cdf(u) + stats.norm.logsf(t)
stats.multivariate_normal.logpdf(A[:, :2], mean=t[:2], cov=K) + stats.multivariate_normal(t[:2], K).pdf(u[:2])
[stats.dirichlet.logpdf(special.softmax(t), u), stats.dirichlet([1, 2]).pdf([special.expit(a)]), stats.multinomial.logpmf(ints, 8, special.softmax(t))]
[math.sqrt(b), math.log(a, 10), math.atan2(a, c), math.lgamma(b), math.pow(b, c), math.asin(a), math.fsum(t)]
[float(b) ** 2, 1 / float(a), math.exp(200 * a) * 1e-60, max(t), min(a, b, 1.0), abs(c), sum(t)]
[u[u > a].sum(), np.sum((t[t > 0] - u[t > 0]) ** 2), t[t > 1].mean(), t[t > 0].max(), frame.b[frame.a > a].sum()]
np.piecewise(t, [t < 0, t > 1], [lambda x: -x, lambda x: x**2, 3.0]) + np.vectorize(lambda x: x if x > 0 else x * x)(t)
np.divide(t, ints, out=np.zeros(6), where=ints != 0) + np.nan_to_num(t * frame.b.values)
"""
STEPPED = """
np.sort(abs(np.linalg.eigvals(A[:3, :3] * t[:3])))
np.linalg.eigvals(K).real
np.nan_to_num(signal.fftconvolve(np.sqrt(grid + 8 + a), u)[12:], nan=7.0)
abs(np.vstack(np.linalg.eig(A[:3, :3] * t[:3])))
(svd := np.linalg.svd(M, full_matrices=False)).U @ svd.Vh + np.linalg.svd(M).Vh[2]
np.log(special.wofz(3 * t + 1e-7j).real) + special.wofz(t).imag
np.floor(t) + t // 0.3 + t % 0.7 + np.round(t, 1) + np.sign(t) + t.astype(int) + (t > 1) * 2
[np.argmax(t), t.argmin(), np.count_nonzero(t > 0), (t > 0).sum(), len(u[u > a]), int(a), round(b), math.ceil(c)]
u[np.clip(t.astype(int), -6, 5)] + A[int(abs(a)) % 6] + A[:, t.argmax()] + t[np.argsort(t)] + u[int(b)]
[u[: int(a)].sum(), t[int(c) :].sum(), np.sum(u[np.where(t > 1)[0]])]
np.hstack([*special.ellipj(t, special.expit(a)), *np.modf(t), *np.divmod(t, 0.3), special.zeta(t)])
np.searchsorted(u, t) + np.digitize(t, u) + np.isclose(t, u, atol=0.5) + (~(t > 0) | (t > 1) & (u < 1))
(float(a) * u32 + 1).astype(float) + t.astype(np.float32)
"""


def function_of(expression, template=TEMPLATE):
    text, name = template.format(expression), f"<{expression}>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), namespace := dict(NAMES))
    return namespace["function"]


@pytest.mark.parametrize("expression", SMOOTH.strip().splitlines())
def test_values_and_gradients(expression):
    assert_same(function_of(expression), X0, count=25, gradient=True)


@pytest.mark.parametrize("expression", STEPPED.strip().splitlines())
def test_values_of_steps(expression):
    assert_same(function_of(expression), X0)


@pytest.mark.parametrize("name", FAMILIES)
def test_distribution_inside_outside_and_at_the_edge_of_its_support(name):
    distribution, family = getattr(stats, name), FAMILIES[name]
    shapes = {"binom": "7, a", "betabinom": "7, a, b", "nbinom": "b, a", "genextreme": "c"}.get(
        name, ", ".join("ab"[: distribution.numargs])
    )
    if hasattr(distribution, "logpmf"):
        calls = [f"logpmf([-1, 0, 0.5, 1, 3, 7, 9, np.nan], {shapes})"]
        calls += [f"{each}([-1, 0, 2.5], {shapes})" for each in ("cdf", "sf") if family.cdf]
    else:
        methods = ["logpdf", "pdf", *(["cdf", "sf"] if family.cdf else [])]
        calls = [f"{each}(np.r_[u, -1], {shapes + ', ' * bool(shapes)}c, t[3])" for each in methods]
        calls.append(f"logpdf([0, 1, np.nan], {shapes})")
    for call in calls:
        marked = f"np.nan_to_num(stats.{name}.{call}, nan=11.0, posinf=23.0, neginf=-37.0)"
        assert_same(function_of(marked), X0, count=20, widest=1.5)


@pytest.mark.parametrize(
    "call",
    [
        "norm.ppf(chances, a, b)",
        "gamma(a, scale=b).isf(chances)",
        "t.ppf(q=chances, df=3 * a)",
        "laplace.cdf(points, a, b)",
        "genpareto.sf(points, c, a, b)",
        "genextreme.logcdf(points, c)",
        "fisk.logpdf(points, a, scale=b)",
        "vonmises_line.pdf(points, b, a)",
        "binom.logcdf(counts, 7, a)",
        "nbinom.logsf(counts, b, a)",
        "skellam.pmf(counts, a, b)",
        "planck.cdf(counts, a, 1)",
    ],
)
def test_distribution_from_the_formulas_of_scipy(call):
    marked = f"np.nan_to_num(stats.{call}, nan=11.0, posinf=23.0, neginf=-37.0)"
    assert_same(function_of(marked), X0, count=15, widest=1.5)


def test_least_squares_stay_native_as_the_matrix_loses_rank():
    function = function_of("np.linalg.pinv(np.c_[u, u + a * u**2], 1e-12) @ u**2 * a")
    traced = fm.trace(function, X0)
    for a in 1e-3, 1e-6, 0.0, 1e-15:
        x = np.r_[a, X0[1:]]
        assert traced(x) == pytest.approx(function(x), rel=1e-7)
    assert traced.native


ASSIGNING = """def function(t):
    a, b = t[:2]
    array = {}
    array[0] = b
    return array.sum()
"""


@pytest.mark.parametrize(
    "array",
    [
        "np.full(3, 1 if a > 1 else 2.5)",
        "np.array([max(a, 0), 1]).copy() * 2",
        "np.zeros_like(ints * max(a, 0))",
        "(ints * max(a, 0))[[1, 2]]",
        "np.apply_along_axis(lambda row: max(a * row[0], 0), 0, u[None])",
        "u * np.reciprocal(max(a, 0) + 2)",
        "u * ((v := a > 0.5 if b > 1.4 else a) + v)",
    ],
)
def test_what_depends_on_being_an_integer_at_other_points_is_not_traced(array):
    assert not fm.trace(function_of(array, ASSIGNING), X0).native


@pytest.mark.parametrize(
    "expression",
    [
        "np.reciprocal(1 + (t > 3))",
        "np.convolve(t > 2, t > 2)",
        "signal.fftconvolve(t[None], A[:3, :2], 'valid')",
        "signal.oaconvolve(np.sqrt(t), u)",
    ],
)
def test_what_would_differ_at_other_points_is_not_traced(expression):
    with np.errstate(invalid="ignore"):
        assert "is not traced" in fm.trace(function_of(expression), X0).reason


@pytest.mark.parametrize(
    "array",
    ["np.full(3, max(a, 0.0))", "u * max(a, 0)", "np.array([max(a, 0) / 2, max(b, 0) * 2.0])"],
)
def test_an_array_that_is_always_floating_may_be_assigned_to(array):
    assert_same(function_of(array, ASSIGNING), X0)


def test_an_array_that_may_hold_integers_can_be_read():
    assert_same(function_of("[max(x, 0) for x in t] * u + isinstance(ints * max(a, 0), float)"), X0)


@pytest.mark.parametrize("matrix", ["np.outer(t, u)", "np.outer(t, u).T", "np.ones((6, 6))"])
def test_flat_assignment(matrix):
    template = """def function(t):
    K = {}
    K.flat[::7] += t
    if t[0] > 0.8:
        K.flat[1] = t[1] ** 2
    return np.sum(K * A) * K.flat[-2]
"""
    assert_same(function_of(matrix, template), X0, gradient=True)


@pytest.mark.parametrize(
    "call",
    [
        "np.percentile(v, [0, 10, 20, 35, 50, 80, 85, 95, 100])",
        "np.quantile(v, [0, 1])",
        "np.quantile(v.reshape(2, 3), 0.25, axis=1)",
        "[np.median(v), np.median(v[1:])]",
    ],
)
def test_order_statistics_of_infinities(call):
    template = TEMPLATE.replace("M = t", "v = np.where(abs(t) > 1, t * np.inf, t)\n    M = t")
    marked = f"np.nan_to_num({call}, nan=11.0, posinf=23.0, neginf=-37.0)"
    assert_same(function_of(marked, template), X0, count=100)
