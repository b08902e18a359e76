#!/usr/bin/env bash
# Aborts, exceptions and exits.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/jobs.sh"

test_an_abort_waits_for_no_stopped_member_and_reaches_it_when_it_wakes() {
    for job in 3:level 2,2:level 2,1:ahead; do
        rm -f stopped
        TUTTI_TIMEOUT=1h by_hand "${job%:*}" "$rank_program" abort-beside-stopped "${job#*:}"
        for ((rank = 0; rank < last; ++rank)); do will_say $rank 'is ready'; done
        touch go
        eventually is_stopped "${processes[$last]}"
        touch stopped
        for ((rank = 0; rank < last; ++rank)); do will_say $rank 'heard: .*aborted by rank 0: "the loss is NaN"'; done
        kill -CONT "${processes[$last]}"
        all_end 0 "${!host_of[@]}"
        says "$last" 'heard: .*"the loss is NaN"'
    done
}

test_an_exception_on_one_rank_ends_those_that_wait_on_another_set() {
    for hosts in 3 2,1; do
        for state in idle busy; do
            by_hand $hosts "$rank_program" throw-on-one $state
            ends 1 5
            all_end 3 0 2
            for rank in 0 2; do says $rank 'is out: .*rank 1'; done
        done
    done
}

test_sets_may_be_destroyed_in_any_order() {
    for hosts in 4 2,2; do
        launch $hosts "$rank_program" drop-sets
        succeeds_quietly
    done
}

end_at_once() {
    local placements=(3 '2,1' '1,1,1') starts=(launch by_hand)
    for kind in {0..10}; do
        "${starts[kind % 2]}" "${placements[kind % 3]}" "$rank_program" end-at-once "$kind" "$1"
        succeeds_quietly
    done
}

test_returning_straight_after_the_last_operation_is_no_failure() { end_at_once return; }
test_calling_exit_straight_after_the_last_operation_is_no_failure() { end_at_once exit; }

test_exit_leaves_the_job_without_waiting_for_an_offloaded_function() {
    for storage in static local; do
        for begin in launch by_hand; do
            $begin 2 "$rank_program" exit-beside-offload $storage
            succeeds_quietly
        done
    done
}

test_a_rank_that_computes_for_three_liveness_limits_is_alive_and_so_is_its_coordinator() {
    TUTTI_LIVENESS=1s by_hand 2,1 "$rank_program" compute-for-long 0 3
    succeeds_quietly
}

test_a_killed_rank_fails_pending_and_later_names() {
    for hosts in 3 2,1; do
        by_hand $hosts "$rank_program" lose-among-names
        for rank in 0 1 2; do will_say $rank 'is ready'; done
        touch go
        ends 2 137
        all_end 0 0 1
        for rank in 0 1; do says $rank 'heard: .*rank 2'; done
    done
}

run_tests
