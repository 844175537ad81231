import re
import subprocess
import sys

import matplotlib.image
from pytest import approx

from mmdkit import demo

WITHOUT_MATPLOTLIB = """
import runpy, sys
sys.modules["matplotlib"] = None
import mmdkit as mk
runpy.run_module("mmdkit.demo", run_name="__main__")
print("dudley", mk.distances.dudley(0, 2))
try:
    mk.plot
except ImportError as error:
    print(error)
"""


def test_demo_prints_good_fits_and_saves_a_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    demo.main()
    printed = capsys.readouterr().out
    real, simulated = (line.split() for line in re.findall(r"slope.*", printed))
    assert float(real[1]) == approx(-9.4, abs=0.4)
    _, slope, _, stderr, plain, _, plain_stderr, least_squares, truth = simulated
    assert float(plain) == approx(float(truth), abs=3 * float(plain_stderr))
    assert float(slope) == approx(float(truth), abs=3 * float(stderr))
    assert abs(float(least_squares) - float(truth)) > 1
    assert matplotlib.image.imread(tmp_path / "mmdkit_demo.png").std() > 0.05


def test_everything_but_plots_works_without_matplotlib(tmp_path):
    command = [sys.executable, "-c", WITHOUT_MATPLOTLIB]
    printed = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert "Tully-Fisher" in printed
    assert "dudley 1.0" in printed
    assert "pip install matplotlib" in printed
    assert not list(tmp_path.iterdir())
