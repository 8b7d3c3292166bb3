# Workers, the daemon and the UI on one host. docs/deployment.md says what to set first.
x-process: &process
  build: .
  image: remediation-graph
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  environment:
    REMEDIATION_DATABASE_URL: postgresql://remediation:${POSTGRES_PASSWORD:?set it}@postgres/remediation
    REMEDIATION_BROKER_URL: redis://:${REDIS_PASSWORD:?set it}@redis:6379/0
    # Passed on where they are set. Add what your profiles and grants read.
    REMEDIATION_ERASURE_KEY:
    REMEDIATION_POSTGRES_USER:
    REMEDIATION_POSTGRES_PASSWORD:
    REMEDIATION_WEBHOOK_URL:
    DATAHUB_GMS_URL:
    DATAHUB_GMS_TOKEN:
    GITHUB_TOKEN:
    GITHUB_APP_PRIVATE_KEY:
  volumes:
    - type: bind
      source: ${REMEDIATION_SETTINGS:-./remediation.yml}
      target: /state/remediation.yml
      read_only: true

services:
  worker:
    <<: *process
    command: remediate serve worker
    stop_grace_period: 10m
    deploy:
      replicas: 2

  daemon:
    <<: *process
    command: remediate serve daemon

  webserver:
    <<: *process
    command: remediate serve webserver --host 0.0.0.0
    ports:
      - 127.0.0.1:3000:3000 # the UI has no login

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: remediation
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username remediation
      interval: 5s
      retries: 20

  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it}
    # On standard input, so that the password is in no argument list.
    command: ["sh", "-c", "exec redis-server - <<END\nrequirepass $$REDISCLI_AUTH\nEND"]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      retries: 20

volumes:
  ledger:
