# The image of compose.yaml's three services. An agent's image is container/Dockerfile.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# npm is here only to be asked for its registry, as pip and apt are.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io \
        ca-certificates curl npm python3 python3-venv redis-server tzdata \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o redis /redis

ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL
WORKDIR /usr/src/selfwright
COPY . .
RUN if [ -s deploy/ca-bundle.crt ]; then export PIP_CERT="$PWD/deploy/ca-bundle.crt"; fi \
    && python3 -m venv /opt/selfwright \
    && /opt/selfwright/bin/pip install --quiet --no-cache-dir -c constraints.txt '.[bedrock,vertex]' \
    && install deploy/image/* /usr/local/bin

WORKDIR /settings
ENV LANG=C.UTF-8
ENTRYPOINT ["selfwright"]
