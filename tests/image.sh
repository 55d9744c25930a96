#!/usr/bin/env bash
# Builds the Dockerfile with buildah, and runs a job in the image against a simulation on the host.
# It needs root, buildah, debootstrap, curl and jq, but no Docker engine and no image registry.
# The base image is Debian plus a copy of the Python installation behind .venv, which `make demo` creates.
# Usage: tests/image.sh CACHE_DIRECTORY    (the base system and the wheels are kept there between runs)
set -euo pipefail
cache=$(realpath "$1")
cd "$(dirname "$0")/.."
export BUILDAH_ISOLATION=chroot
buildah=(buildah --root "$cache/store" --runroot "$cache/run" --storage-driver vfs)
find_free_port() { .venv/bin/python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
clean_up() {
  for process in $(jobs -p); do kill "$process" 2>/dev/null || true; done
  wait
  "${buildah[@]}" rm --all >/dev/null && "${buildah[@]}" rmi --all --force >/dev/null
}
trap clean_up EXIT

python_prefix=$(.venv/bin/python -c 'import sys; print(sys.base_prefix)')
if [ "$python_prefix" = /usr ]; then
  echo "Cannot copy the Python in /usr into the image. Run: rm -r .venv && UV_MANAGED_PYTHON=1 make demo" >&2
  exit 1
fi
libraries=libbz2-1.0,libffi8,liblzma5,libsqlite3-0,libssl3,zlib1g # those that a dynamically linked Python loads
[ -d "$cache/base" ] || debootstrap --variant=minbase --include="$libraries" bookworm "$cache/base"
download=("$python_prefix/bin/python3" -m pip download --quiet --dest "$cache/wheels")
"${download[@]}" --requirement requirements/runtime.txt
"${download[@]}" hatchling
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$cache/base" /
"${buildah[@]}" add --quiet "$base" "$python_prefix/" /usr/local # as in the official image
"${buildah[@]}" config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin --env LD_LIBRARY_PATH=/usr/local/lib "$base"
"${buildah[@]}" commit --quiet --rm "$base" base
"${buildah[@]}" build --quiet --format docker --pull-never --tag kernelsos --volume "$cache/wheels:/wheels:ro" \
  --build-arg BASE=localhost/base --build-arg PIP_NO_INDEX=1 --build-arg PIP_FIND_LINKS=/wheels .

# The README's `docker run` line, in buildah's terms. The container shares the host's network.
port=$(find_free_port) simulation_port=$(find_free_port)
key=$(.venv/bin/python -c 'import secrets; print(secrets.token_hex(16))')
container=$("${buildah[@]}" from --pull-never --add-host host.docker.internal:127.0.0.1 localhost/kernelsos)
config=$("${buildah[@]}" inspect --type image localhost/kernelsos | jq .Docker.config)
mapfile -t start < <(jq -r '.Entrypoint[], .Cmd[]' <<<"$config")
mapfile -t health < <(jq -r '.Healthcheck.Test[1:][]' <<<"$config")
in_container=("${buildah[@]}" run --env "KERNELSOS_PORT=$port" --env "KERNELSOS_API_KEY=$key"
  --env KERNELSOS_ALLOWED_HOSTS=localhost --env KERNELSOS_ALLOWED_TARGETS=host.docker.internal "$container" --)
[ "$("${in_container[@]}" id -u)" != 0 ]
if "${in_container[@]}" "${health[@]}" 2>/dev/null; then
  echo "The health check passed although no service is running." >&2
  exit 1
fi

.venv/bin/python examples/damper/endpoint.py "$simulation_port" 2>/dev/null &
"${in_container[@]}" "${start[@]}" &
url=http://localhost:$port
curl -sf --retry 60 --retry-delay 1 --retry-connrefused "$url/healthz" >/dev/null
"${in_container[@]}" "${health[@]}"
[ "$(curl -s -o /dev/null -w '%{http_code}' "$url/v1/jobs")" = 401 ]
curl -sf "$url/static/plotly.min.js" >/dev/null

call_api() { curl -sS --fail-with-body -H "Authorization: Bearer $key" "$url/v1/$1" "${@:2}"; }
job=$(call_api jobs --json '{"budget": 30, "objective": {"url": "http://host.docker.internal:'"$simulation_port"'/"},
  "parameters": [{"name": "stiffness", "low": 0.03, "high": 0.2}, {"name": "damping", "low": 0.005, "high": 0.1}]}' | jq -r .id)
call_api "jobs/$job?wait=300" | jq -e '.status == "succeeded" and .progress.succeeded == 30' >/dev/null
call_api "jobs/$job/certificate" | "${in_container[@]}" kernelsos verify -
echo "The image ran a job."
