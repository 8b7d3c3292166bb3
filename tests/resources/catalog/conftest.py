from tests.support.datahub.fixtures import *  # noqa: F403
