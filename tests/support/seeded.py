"""Settings under which hypothesis tries the same examples in every run, however slow the machine."""

from hypothesis import HealthCheck, settings

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
