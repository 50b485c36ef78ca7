# The foundation of an agent's image. Approved packages are laid on top, and the source is mounted.
# Selfwright decides how a container runs, so USER, ENTRYPOINT and CMD have no effect here.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# The only file in the build context: SELFWRIGHT_CA_BUNDLE, or empty.
COPY ca-bundle.crt /usr/local/share/ca-certificates/selfwright.crt

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io \
        ca-certificates curl git nodejs npm procps python3 python3-pip python3-venv \
    && update-ca-certificates \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*

# Steps below this line use the machine's registries, and trust its certificates.
ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL npm_config_registry
ARG PIP_CERT=/etc/ssl/certs/ca-certificates.crt NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt
