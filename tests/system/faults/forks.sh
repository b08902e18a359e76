#!/usr/bin/env bash
# Forked children, with shared memory and UCX, under the launcher and with the coordinator in rank 0.
# shellcheck source-path=SCRIPTDIR disable=SC2016
source "$(dirname "$0")/jobs.sh"

# A child has lost the threads that held some of its memory.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0

test_a_child_that_exits_or_calls_tutti_harms_nobody() {
    for begin in launch by_hand; do
        for hosts in 2 2,1; do
            for forker in main thread; do
                $begin $hosts "$rank_program" fork-children $forker
                succeeds_quietly
            done
        done
    done
}

# Usage: death_is_noticed VICTIM
death_is_noticed() {
    local rank child
    will_say "$1" 'has the child'
    child=$(sed -n 's/.*has the child //p' job.log)
    for rank in "${!host_of[@]}"; do ((rank == $1)) || will_say "$rank" "is out: .*rank $1"; done
    if is_over "$child"; then false; fi
    touch go
    eventually is_over "$child"
}

test_a_child_does_not_hide_the_death_of_its_parent() {
    for hosts in 3 2,1; do
        for forker in main thread; do
            for victim in 0 2; do
                by_hand $hosts "$rank_program" fork-and-die $forker $victim
                death_is_noticed $victim
                ends $victim 137
                all_end 3 1 $((2 - victim))
            done
        done
    done
}

# The shell outlives the rank, so the launcher has only the rank's connection to go by.
test_a_child_does_not_hide_the_death_of_its_parent_from_the_launcher() {
    for hosts in 3 2,1; do
        for forker in main thread; do
            launch $hosts sh -c '"$@"; until [ -e go ]; do sleep 0.05; done; exit 9' sh "$rank_program" fork-and-die $forker 2
            death_is_noticed 2
            ends job 9
        done
    done
}

run_tests
