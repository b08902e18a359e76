#!/usr/bin/env bash
# Faults in large operations whose work is shared among more threads than there are cores.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/jobs.sh"

# A child has lost the threads that held some of its memory.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0 TUTTI_THREADS=4

# Usage: ends_beside_helpers WAY STATUS
ends_beside_helpers() {
    by_hand 3 "$rank_program" end-beside-helpers "$1"
    ends 2 "$2"
    all_end 0 0 1
}

test_survivors_go_on_after_a_rank_forks_and_is_killed() { ends_beside_helpers kill 137; }
test_survivors_go_on_after_a_rank_forks_and_exits() { ends_beside_helpers exit 7; }

test_buffers_are_free_after_an_abort() {
    launch 2 "$rank_program" give-up-buffers abort 300000
    ends job 0
}

run_tests
