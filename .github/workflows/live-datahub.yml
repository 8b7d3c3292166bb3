name: Live DataHub

# Runs the catalog tests against DataHub's quickstart. See docs/datahub.md.
on:
  workflow_dispatch:
    inputs:
      version:
        description: DataHub release
        default: v1.6.0
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  live:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      DATAHUB_TELEMETRY_ENABLED: "false"
      RELEASE: ${{ inputs.version || 'v1.6.0' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.lock
      - run: make install
      - name: Start DataHub
        run: .venv/bin/datahub docker quickstart --version "$RELEASE" --dump-logs-on-failure
      - name: Run the suite
        run: .venv/bin/pytest -m live
        env:
          LIVE_DATAHUB_URL: http://localhost:8080
      - name: Show the server's log
        if: failure()
        run: docker logs --tail 500 "$(docker ps --all --quiet --filter name=datahub-gms)"
