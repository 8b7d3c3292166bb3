from tests.support.postgres import postgres_source, sandbox_settings  # noqa: F401
