import importlib.util
import os
import shutil

import pytest

from tests.support import require


@pytest.fixture(scope="package")
def spark():
    """Two executors in processes of their own, which listen on loopback only."""
    require(importlib.util.find_spec("pyspark") and shutil.which("java"), "needs pyspark and Java")
    from benchmarks.spark import start_session

    session = start_session(os.environ.get("OUTLIER_CHECKS_SPARK_MASTER", "local-cluster[2,1,768]"))
    yield session
    session.stop()
