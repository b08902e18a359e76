# shellcheck shell=bash
# Shared by the tests here.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/../../support/skip.sh"
unset CUDA_VISIBLE_DEVICES

fail() {
    echo "FAILED: $1" >&2
    exit 1
}

# Usage: expect STATUS TEXT COMMAND... Leaves what the command printed in `output`.
expect() {
    local status=0
    output=$(timeout 150 "${@:3}" 2>&1) || status=$?
    ((status == $1)) || fail "status $status from ${*:3}: $output"
    printed "$2"
}

printed() { [[ $output == *"$1"* ]] || fail "no \"$1\" in: $output"; }
did_not_print() { [[ $output != *"$1"* ]] || fail "\"$1\" in: $output"; }
