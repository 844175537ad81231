import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from threadpoolctl import threadpool_limits

import mmdkit as mk
from mmdkit._two_sample import dependence
from mmdkit._two_sample.cells import categorical_cells, numeric_cells
from mmdkit._two_sample.columns import step_down

SEEDED = {"n_permutations": 199, "random_state": 0}


def table(rng, n):
    size = rng.lognormal(size=n)
    return pd.DataFrame(
        {
            "size": size,
            "price": size * rng.lognormal(0, 0.5, n),
            "count": rng.poisson(2, n).astype(float),
            "site": rng.choice(list("abcde"), n),
            "flag": rng.random(n) < 0.02,
            "centred": rng.normal(size=n),
        }
    )


DRIFTS = {
    "size": lambda t: t["size"] * 1.3,
    "count": lambda t: t["count"].mask(t.index < 60),
    "site": lambda t: t["site"].mask((t.index < 1200) & (t["site"] == "a"), "b"),
    "flag": lambda t: t["flag"] | (t.index < 100),
    "centred": lambda t: t["centred"].mask(t.index < 30, 0.0),
}


@pytest.mark.parametrize("column", DRIFTS)
def test_the_changed_column_is_named_alone(rng, column):
    x, y = table(rng, 3000), table(rng, 2500)
    y[column] = DRIFTS[column](y)
    result = mk.column_tests(x, y[y.columns[::-1]], **SEEDED)
    assert result.labels == tuple(x) and result.changed(0.01) == (column,)
    assert result.pvalue == 0.005


def test_a_shuffled_column_changes_only_the_dependence(rng):
    x, y = table(rng, 300), table(rng, 300)
    y["price"] = rng.permutation(y["price"])
    result = mk.column_tests(x, y, **SEEDED)
    assert (result.pvalue, result.dependence_pvalue, result.changed(0.01)) == (0.005, 0.005, ())
    frame = pickle.loads(pickle.dumps(result)).to_frame()
    assert list(frame.index) == [*x, "(dependence)"] and frame.pvalue.idxmin() == "(dependence)"


@pytest.mark.parametrize("products", [20, 2000])
def test_a_wide_table_keeps_its_most_dependent_pairs(monkeypatch, rng, products):
    monkeypatch.setattr(dependence, "_MOST_PRODUCTS", products)
    x, y = rng.normal(size=(2, 300, 20))
    x[:, 17] += 2 * x[:, 11]
    y[:, 17] *= 5**0.5
    assert mk.column_tests(x, y, **SEEDED).dependence_pvalue == 0.005


def test_a_huge_change_does_not_hide_a_small_one(rng):
    x, y = rng.normal(size=(2, 20_000, 3))
    result = mk.column_tests(x, y + np.array([0, 0.06, 100]), **SEEDED)
    assert result.changed(0.01) == ("column 2", "column 1")


def test_nulls_give_uniform_pvalues(rng):
    def draw(n):
        return np.c_[np.sort(rng.standard_cauchy(n)), rng.poisson(1, n)]

    options = {"n_permutations": 39, "random_state": rng}
    pvalues = [mk.column_tests(draw(30), draw(200), **options).pvalue for _ in range(150)]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_the_score_of_two_cells_matches_the_formula():
    result = mk.column_tests(np.repeat([0, 1], [30, 10]), np.repeat([0, 1], [20, 40]), **SEEDED)
    counts = np.array([[30, 10], [20, 40]])
    g, chi2 = (
        stats.chi2_contingency(counts, correction=False, lambda_=kind).statistic for kind in (0, 1)
    )
    priors = np.array([16, 32**0.5])
    factors = np.array([g, chi2]) / 2 * priors / (1 + priors) - np.log1p(priors) / 2
    assert result.scores[0] == pytest.approx(special.logsumexp(factors, b=[0.75, 0.25]))


def test_step_down_matches_its_definition():
    scores = np.array([[1.0, 2, 0, 0], [9, 0, 8, 0], [3, 0, 0, 4], [0.9, 0, 0, 0]])
    np.testing.assert_array_equal(step_down(scores, None), [0.5, 0.25, 0.5, 0.5])


def test_columns_that_go_together_count_apart_once_the_dependence_differs():
    copies = np.tile([3.0, 4, 0, 0, 0, 0, 0, 0], (3, 1))
    np.testing.assert_array_equal(step_down(copies, np.zeros(8)), [0.25, 0.25, 0.25, 1])
    np.testing.assert_array_equal(step_down(copies, 9 * np.eye(8)[0]), [0.75, 0.75, 0.75, 0.125])


@given(
    st.lists(st.sampled_from([np.nan, 0, 1, 2, 1e308]) | st.floats(-9, 9), min_size=4, max_size=400)
)
def test_cells_keep_the_order_and_have_an_orthonormal_basis(values):
    values = np.array(values)
    seen, cells = ~np.isnan(values), numeric_cells(values)
    assert (np.diff(cells.of_rows[seen][values[seen].argsort()].astype(int)) >= 0).all()
    assert (cells.of_rows[~seen] == cells.ordered).all()
    for own in (cells, categorical_cells(np.round(np.abs(values) % 300))):
        features = np.vstack([np.ones(len(values)), own.basis[:, own.of_rows]])
        np.testing.assert_allclose(
            features @ features.T / len(values), np.eye(len(features)), atol=1e-8
        )


def test_ranks_and_threads_alone_matter(rng):
    x, y = rng.normal(size=(2, 400, 3))
    expected = mk.column_tests(x, y, **SEEDED)
    with threadpool_limits(1):
        found = mk.column_tests(np.exp(x) * 1e300, np.exp(y) * 1e300, **SEEDED)
    np.testing.assert_array_equal(found.scores, expected.scores)
    assert found.dependence_score == expected.dependence_score


def test_degenerate_tables():
    x = np.c_[np.ones(50), np.full(50, np.nan)]
    result = mk.column_tests(x, x[:2], **SEEDED)
    assert (*result.pvalues, result.dependence_pvalue) == (1, 1, 1)
    assert mk.column_tests([0, 1, 2, 3], [5, 6, 7, 8]).pvalue == 2 / 70
    many = pd.Series([f"id{i}" for i in np.random.default_rng(0).permutation(2000)])
    assert mk.column_tests(many[::2], many[1::2], **SEEDED).pvalue > 0.05
    with pytest.raises(ValueError, match="y has an infinite value at row 1"):
        mk.column_tests([0, 1], [0, np.inf])
