#!/usr/bin/env bash
# A rank gives up operations and frees their buffers, on one host and on two, with lanes and hierarchy.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/jobs.sh"

give_up() {
    launch 3 "$rank_program" give-up-buffers "$1"
    ends job 0
    TUTTI_INTERFACE=lo,lo launch 2,2 "$rank_program" give-up-buffers "$1"
    ends job 0
}

test_buffers_are_free_after_a_time_out() { give_up time-out; }
test_buffers_are_free_after_a_dropped_future() { give_up drop; }
test_buffers_are_free_after_an_exception() { give_up exception; }
test_buffers_are_free_after_a_destroyed_coroutine() { give_up coroutine; }
test_buffers_are_free_after_an_abort() { give_up abort; }

test_buffers_are_free_after_a_time_out_beside_a_frozen_peer() {
    by_hand 1,1 "$rank_program" freeze-in-transfers time-out
    all_end 0 0 1
}

test_buffers_are_free_after_a_frozen_peer_is_killed() {
    by_hand 1,1 "$rank_program" freeze-in-transfers kill
    ends 0 0
    ends 1 137
}

run_tests
