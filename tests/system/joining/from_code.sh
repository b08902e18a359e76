#!/usr/bin/env bash
# Processes that no launcher has started, each in two jobs, and rank 0 of one of them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

# Usage: start_pair ACTION_OF_0 ACTION_OF_1
start_pair() {
    start 0 "$rank_program" "$1" 0
    start 1 "$rank_program" "$2" 1
}

test_a_store_makes_the_launchers_variables_irrelevant() {
    export TUTTI_RANK=7 TUTTI_SIZE=junk TUTTI_COORDINATOR=junk TUTTI_LAUNCHED=1 WORLD_SIZE=9 PMIX_RANK=3
    start_pair leave leave
    ends 0 0 'has left'
    ends 1 0 'has left'
    [[ ! -e .tutti-key ]]
}

test_the_key_variable_is_added_to_the_secret_and_stays_out_of_the_store() {
    TUTTI_KEY=hidden start 0 "$rank_program" leave 0
    start stranger "$rank_program" leave 1
    ends stranger 1 'the key is wrong'
    TUTTI_KEY=hidden start 1 "$rank_program" leave 1
    ends 0 0 'has left'
    ends 1 0 'has left'
    if grep hidden first-* second-*; then false; fi
}

test_a_process_that_held_the_coordinator_ends_while_the_others_go_on() {
    local action
    for action in leave exit; do
        rm -f go first-* second-*
        start_pair "$action" linger
        ends 0 0 'has joined'
        touch go
        ends 1 0 'is healthy' 'has left'
        if has_said 1 'has failed'; then false; fi
    done
}

test_no_callback_starts_once_exit_has_begun() {
    start_pair listen leave
    ends 0 0
    ends 1 0 'has left'
    if has_said 0 'a callback has run'; then false; fi
}

test_an_exit_handler_from_before_the_join_can_use_the_job() {
    start_pair atexit atexit
    ends 0 0 'has met at exit'
    ends 1 0 'has met at exit'
}

test_a_combine_that_aborts_a_future_ends_the_process_with_the_cause() {
    ulimit -c 0
    start_pair combine combine
    eventually has_ended 0
    eventually has_ended 1
    has_said 0 'a combine has aborted a future' || has_said 1 'a combine has aborted a future'
}

test_a_job_of_one_can_be_beside_a_launched_job_of_one() {
    start launcher "$tutti" run -n 1 "$rank_program" beside
    ends launcher 0 'has both'
}

test_a_death_is_reported_in_each_job_under_the_rank_that_it_had_there() {
    start_pair die survive
    ends 1 0 'peer_lost of rank 0' 'peer_lost of rank 1'
}

test_each_job_has_its_own_trace_and_spans() {
    export TUTTI_TRACE=run.json
    start_pair leave leave
    ends 0 0
    ends 1 0
    (($(grep -c 'in the first job' run.json) == 2 && $(grep -c 'in the second job' run.2.json) == 2))
    if grep 'in the second job' run.json; then false; fi
}

run_tests
