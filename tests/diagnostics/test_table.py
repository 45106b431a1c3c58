import pickle

import numpy as np
import pytest

from fastmcmc.diagnostics import ess, mcse, rhat, summary


def draws(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("length", [1, 3, 4, 5, 100, 101])
def test_columns_match_numpy_and_the_single_diagnostics(length):
    x = draws(7, length, 3).round(1)
    table = summary(x)
    low, median, high = np.quantile(x, [0.05, 0.5, 0.95], axis=(0, 1))
    expected = [x.mean((0, 1)), x.std((0, 1), ddof=1), low, median, high]
    expected += [mcse(x), ess(x), ess(x, "tail"), rhat(x)]
    np.testing.assert_allclose(list(table.columns.values()), expected, rtol=1e-12, atol=1e-14)
    assert len(str(table).splitlines()) == 4


def test_lookup_by_column_name_and_entry():
    beta, sd = draws(4, 50, 2, 3), draws(4, 50)
    table = pickle.loads(pickle.dumps(summary({"beta": beta, "sd": sd})))
    assert list(table)[4:] == ["beta[1, 1]", "beta[1, 2]", "sd"]
    np.testing.assert_allclose(table["beta"]["mean"], beta.mean((0, 1)))
    assert table["beta[0, 1]", "rhat"] == table.rhat[1] == table["rhat"][1]
    assert table["sd"]["mean"] == pytest.approx(sd.mean())
    assert table.to_pandas().loc["sd", "95%"] == table["95%"][-1]
    with pytest.raises(KeyError, match=r"nearest are .*beta"):
        table["betta"]


def test_swapped_axes_are_pointed_out():
    assert "Read as 1000 chains of 5 draws" in str(summary(draws(1000, 5)))


def test_wrong_number_of_names_is_refused():
    with pytest.raises(ValueError, match="2 names for 3 parameters"):
        summary(draws(2, 10, 3), ["a", "b"])


@pytest.mark.parametrize(
    ("mean", "sd", "shown"),
    [
        (1.23456, 1, ["1.23", "1.00"]),
        (1_700_000_000.123456, 0.1, ["1700000000.123", "0.100"]),
        (-1e-4, 1, ["0.00", "1.00"]),
        (1.23456e-9, 1e-10, ["1.235e-09", "1.00e-10"]),
        (1.23456e12, 1e11, ["1.235e+12", "1.00e+11"]),
        (2.5, 0, ["2.5", "0"]),
    ],
)
def test_digits_follow_the_monte_carlo_error(mean, sd, shown):
    x = draws(4, 500)
    x = mean + sd * (x - x.mean()) / x.std(ddof=1)
    assert str(summary(x)).splitlines()[1].split()[1:3] == shown


def test_names_and_notes_stay_text():
    table = summary(draws(2, 20), ["<b>&"], notes=["a < b"])
    assert "<th>&lt;b&gt;&amp;</th>" in table._repr_html_()
    assert "<p>a &lt; b</p>" in table._repr_html_()
    assert str(table).endswith("\na < b")


def test_a_shortened_table_keeps_the_worst_rows():
    x = draws(4, 50, 300)
    x[0, :, 123] += 5
    x[0, 0, 200] = np.nan
    table = summary(x)
    for shown in (str(table), table._repr_html_()):
        assert all(name in shown for name in ("x[0]", "x[123]", "x[200]", "x[299]", "of 300 rows"))
        assert shown.count("x[") <= 40
    assert table.to_text().count("x[") == 300


def test_empty_and_infinite_draws_can_be_shown():
    assert "nan" in str(summary(np.empty((4, 0, 2))))
    assert "inf" in str(summary([[1, 2, 3, np.inf]]))
    assert len(summary({})) == 0
