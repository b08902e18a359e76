# shellcheck shell=bash

# Usage: skip REASON. Ends a test that cannot run on this machine, with the status that counts it as skipped.
skip() {
    echo "skipped: $*"
    exit 77
}
