import arviz
import numpy as np
import pytest


def test_dataframe_has_a_row_for_each_draw(result):
    frame = result.to_dataframe()
    assert list(frame.columns[:6]) == ["mu", "sigma", "beta[0, 0]", "beta[0, 1]", "k", "log_prob"]
    assert frame["k"].dtype == np.int64
    np.testing.assert_array_equal(frame.loc[2, "beta[0, 1]"], result["beta"][2, :, 0, 1])
    np.testing.assert_array_equal(frame.loc[3, "terms[7]"], result["terms"][3, :, 7])
    frame.iloc[0, 0] = np.nan
    assert np.isfinite(result.draws).all()


def test_arviz_agrees_with_our_diagnostics(result):
    data = result.to_arviz(coords={"side": ["left", "right"]}, dims={"beta": ["row", "side"]})
    assert float(arviz.ess(data)["mu"]) == pytest.approx(result.summary()["mu", "ess_bulk"])
    right = data.posterior["beta"].sel(side="right")
    np.testing.assert_array_equal(right, result["beta"][..., 1])
    np.testing.assert_array_equal(data.sample_stats["lp"], result.log_prob)
    assert data.warmup_posterior["mu"].shape == result.warmup_log_prob.shape


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_loo_works_from_a_function_an_extra_or_an_array(result, observed):
    def terms(p, y):
        return -0.5 * ((y - p["mu"]) / p["sigma"]) ** 2 - np.log(p["sigma"])

    plain = -np.log(np.exp(-result["terms"]).mean(axis=(0, 1))).sum()  # unsmoothed weights
    for given in terms, "terms", result["terms"]:
        data = result.to_arviz(
            log_likelihood=given,
            posterior_predictive=lambda p, rng, y: rng.normal(p["mu"], p["sigma"], len(y)),
            observed_data={"height": observed},
            args=(observed,),
        )
        np.testing.assert_allclose(data.log_likelihood["height"], result["terms"], rtol=1e-9)
        assert data.posterior_predictive["height"].dims[2:] == data.observed_data["height"].dims
        loo = arviz.loo(data)
        assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(plain, abs=1)


def test_wrong_shapes_are_refused(result):
    with pytest.raises(ValueError, match="not their sum"):
        result.to_arviz(log_likelihood=result.log_prob)
    with pytest.raises(ValueError, match=r"starting with \(4, 150\)"):
        result.to_arviz(log_likelihood=np.zeros((600, 8)))
