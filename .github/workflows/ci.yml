name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last one is the default. .ci/check-install uses both.
          python-version: |
            3.13
            3.11
          cache: pip
          cache-dependency-path: requirements.lock
      # One test builds an environment for DataHub's own dbt ingestion.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/remediation-graph
          key: test-tools-${{ hashFiles('requirements.lock', 'tests/support/dbt_ingestion.py') }}
      - run: .ci/run
