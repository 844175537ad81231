import matplotlib.pyplot as plt
import numpy as np
import pytest

import mmdkit as mk


def test_bars_show_the_strongest_columns_and_the_dependence(rng):
    plt.switch_backend("agg")
    x, y = rng.normal(size=(2, 300, 5))
    result = mk.column_tests(x, y + np.eye(5)[3], n_permutations=99, random_state=0)
    ax = mk.plot.column_tests(result, alpha=0.01, most=2)
    ticks = [tick.get_text() for tick in ax.get_yticklabels()]
    assert len(ticks) == 3 and ticks[0] == "column 3, p = 0.01" and "(dependence)" in ticks[2]
    assert [bar.get_width() for bar in ax.containers[0]] == [result.scores[3]]
    plt.close(ax.figure)
    with pytest.raises(TypeError, match="result must be a result of"):
        mk.plot.column_tests(x)
