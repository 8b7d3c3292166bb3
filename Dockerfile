# One image for the workers, the daemon, the UI and the command line.
FROM python:3.11-slim-bookworm

# PostgreSQL's server programs are for the sandbox: a container has no Docker engine to start one.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git gnupg openssh-client postgresql tini \
    && rm -rf /var/lib/apt/lists/*

# Dagster's Helm chart needs EXTRA_PACKAGES=dagster-k8s.
ARG EXTRA_PACKAGES=""
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.lock \
    "/src[celery,postgres]" $EXTRA_PACKAGES

RUN useradd --create-home --uid 10001 remediation \
    && install --directory --owner remediation --mode 700 /state
USER 10001
WORKDIR /home/remediation
ENV REMEDIATION_HOME=/state DO_NOT_TRACK=1

# A dead run's process has to be reaped, or its leases would look held until they expire.
ENTRYPOINT ["tini", "--"]
CMD ["remediate", "--help"]
