#!/bin/sh
# Make a bare Debian trixie image from Debian's packages, for an engine that can't pull one.
#
#   deploy/bootstrap-base-image.sh [IMAGE [MIRROR...]]
#
# A MIRROR is a URL or a sources.list line. Without one, mmdebstrap uses Debian's own.
set -eu

image=${1:-selfwright-base:trixie}
[ $# -eq 0 ] || shift

for tool in mmdebstrap docker; do
    if ! command -v "$tool" >/dev/null; then
        echo "$tool is missing. Run: sudo apt-get install mmdebstrap debian-archive-keyring docker.io" >&2
        exit 1
    fi
done
docker version >/dev/null

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Through a file, so that a bootstrap that fails halfway is never imported.
mmdebstrap --variant=apt --format=tar trixie - "$@" >"$scratch/base.tar"
docker import "$scratch/base.tar" "$image"
echo "Now set SELFWRIGHT_BASE_IMAGE=$image"
