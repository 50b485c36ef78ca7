# The image of compose.yaml's services and of the chart's pods. An agent's is container/Dockerfile.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

# npm is here only to be asked for its registry, as pip and apt are.
# On Kubernetes, tini starts each pod's program, and all run as the user selfwright.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io \
        ca-certificates curl npm python3 python3-venv redis-server tini tzdata \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o redis /redis \
    && useradd --uid 10001 --user-group --home-dir /tmp selfwright

# First the libraries alone, by way of an empty project, so that a change of ours is a small layer.
ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL
WORKDIR /usr/src/selfwright
COPY pyproject.toml constraints.txt deploy/ca-bundle.cr[t] ./
RUN if [ -s ca-bundle.crt ]; then export PIP_CERT="$PWD/ca-bundle.crt"; fi \
    && mkdir container && touch README.md \
    && python3 -m venv /opt/selfwright \
    && /opt/selfwright/bin/pip install --quiet --no-cache-dir -c constraints.txt \
        '.[bedrock,vertex,kubernetes]'

COPY . .
RUN if [ -s ca-bundle.crt ]; then export PIP_CERT="$PWD/ca-bundle.crt"; fi \
    && /opt/selfwright/bin/pip install --quiet --no-cache-dir --no-deps --force-reinstall . \
    && install deploy/image/* /usr/local/bin

WORKDIR /settings
ENV LANG=C.UTF-8
ENTRYPOINT ["selfwright"]
