import subprocess
import sys
import time
from pathlib import Path

import pytest

from outlier_checks.report.charts.apart import painter_apart, painter_here
from outlier_checks.report.charts.spec import Axis, Line, Plot, Sketch
from tests.report.helpers import svg_texts
from tests.support import require

RULES = """\
rules:
  x: iqr
  pair: {method: lof, columns: [x, y]}
  y: {method: iqr, transform: log}
report:
  charts: {pair: [scatter_matrix], y: [qq]}
"""


def sketch(color="red"):
    axis = Axis((0, 1), [0, 1], ["0", "1"], "share", logarithmic=False, grid=True)
    plot = Plot((40, 40, 300, 150), axis, axis, 10, [Line([0, 1], [0, 1], {"color": color})], "none")
    return Sketch(title="기온 <b>", plots=[plot])


def test_charts_are_painted_here_where_the_other_process_fails(tmp_path, monkeypatch):
    expected = painter_here()(sketch(), "one")
    (tmp_path / "matplotlib.py").write_text("raise MemoryError")
    monkeypatch.syspath_prepend(tmp_path)
    with painter_apart() as paint:
        assert [paint(sketch(), "one"), paint(sketch(), "one")] == [expected] * 2


def test_a_chart_that_cannot_be_painted_raises_its_own_error_and_spares_the_next():
    with painter_apart() as paint:
        with pytest.raises(ValueError, match="no such colour"):
            paint(sketch("no such colour"), "one")
        assert "기온 <b>" in svg_texts(paint(sketch(), "two"))


def test_the_painter_ends_with_a_run_that_is_killed():
    require(Path("/proc/thread-self/children").exists(), "needs Linux's list of child processes")
    script = (
        "import os; from outlier_checks.report.charts.apart import painter_apart\n"
        "with painter_apart(): print(open('/proc/thread-self/children').read(), flush=True); os._exit(9)"
    )
    child = int(subprocess.run([sys.executable, "-c", script], capture_output=True).stdout)

    def is_running():
        try:
            return ") Z " not in Path(f"/proc/{child}/stat").read_text()
        except OSError:
            return False

    deadline = time.monotonic() + 60
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not is_running()
