import os

from hypothesis import HealthCheck, settings

from tests.servers import postgresql_server, postgresql_url, s3_server, s3_url  # noqa: F401

os.environ["GX_ANALYTICS_ENABLED"] = "false"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
