#!/usr/bin/env bash
# A whole job by curl, with jq to read the replies and to stand in for the simulation.
set -euo pipefail

call_api() {
  curl --silent --show-error --fail-with-body -H 'Content-Type: application/json' \
    -H "Authorization: Bearer ${KERNELSOS_API_KEY:-none}" "${KERNELSOS_URL:-http://127.0.0.1:8000}/v1/$1" "${@:2}"
}

job=$(call_api jobs -d '{"parameters": [{"name": "a", "low": -5, "high": 5}], "budget": 15}' | jq -r .id)

while point=$(call_api "jobs/$job/ask" -d '{"count": 1}' | jq -ce '.items[0]'); do
  result=$(jq '{value: ((.x.a - 2) * (.x.a - 2) + 1)}' <<< "$point")
  call_api "jobs/$job/evaluations/$(jq -r .id <<< "$point")" -d "$result" > /dev/null
done

call_api "jobs/$job?wait=30" | jq .result
