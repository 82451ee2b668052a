import os

import pytest

from tests.support import require_spark


@pytest.fixture(scope="package")
def spark():
    """Two executors in processes of their own, which listen on loopback only."""
    require_spark()
    from benchmarks.spark import start_session

    session = start_session(os.environ.get("OUTLIER_CHECKS_SPARK_MASTER", "local-cluster[2,1,768]"))
    yield session
    session.stop()
