#!/usr/bin/env bash
# Jobs that are started with plain variables, so that rank 0 holds the coordinator.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

use_job() { export TUTTI_SIZE=$1 TUTTI_COORDINATOR=$address TUTTI_KEY=secret; }

# Usage: start_ranks ACTION RANK...
start_ranks() {
    local rank
    for rank in "${@:2}"; do start "$rank" env TUTTI_RANK="$rank" "$rank_program" "$1"; done
}

test_ranks_start_in_any_order_and_join_again() {
    use_job 3
    start_ranks rejoin 2 1
    sleep 0.1
    start_ranks rejoin 0
    ends 0 0 'rank 0 of 3: self shm shm'
    ends 1 0
    ends 2 0
}

test_a_script_may_run_one_program_after_another() {
    use_job 3
    mkdir early late
    touch early/go
    local rank folders=(early early late)
    for rank in 0 1 2; do
        # shellcheck disable=SC2016
        start $rank env --chdir="${folders[rank]}" TUTTI_RANK=$rank sh -c '"$0" linger && "$0" && echo both' "$rank_program"
    done
    eventually has_said 1 'of 3'
    sleep 0.2
    touch late/go
    for rank in 0 1 2; do ends $rank 0 both; done
}

test_a_wrong_key_is_refused_and_the_job_starts_without_it() {
    use_job 2
    start_ranks greet 0
    TUTTI_KEY=other start_ranks greet 1
    ends 1 1 'the key is wrong'
    start_ranks greet 1
    ends 0 0 'of 2'
    ends 1 0
}

test_another_job_at_the_first_of_two_addresses_is_passed_over() {
    use_job 2
    local other=${address%:*}:20999
    TUTTI_COORDINATOR=$other TUTTI_KEY=other start stranger env TUTTI_RANK=0 "$rank_program" greet
    start_ranks greet 0
    for place in "$other" "$address"; do eventually is_listening "$place"; done
    TUTTI_COORDINATOR=$other,$address start_ranks greet 1
    ends 0 0 'of 2'
    ends 1 0
}

test_a_job_of_one_that_hides_a_larger_one_gets_a_warning() {
    start 0 env RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 "$rank_program" greet
    ends 0 0 'rank 0 of 1' 'job of one rank, although .* OMPI_COMM_WORLD_SIZE="3"'
}

test_a_time_out_names_the_ranks_that_never_came() {
    use_job 4
    TUTTI_STARTUP_TIMEOUT=200ms start_ranks greet 0
    ends 0 1 'ranks 1-3 did not join within 200 ms'
    TUTTI_STARTUP_TIMEOUT=200ms start_ranks greet 1
    ends 1 1 "cannot reach the coordinator at $address .*rank 0 did not start within 200 ms"
}

test_the_others_go_on_when_rank_zero_has_left_and_ended() {
    use_job 3
    local action
    for action in outlast outlast-quick-exit; do
        rm -f go
        start_ranks $action 0 1 2
        ends 0 0 left
        touch go
        ends 1 0 left
        ends 2 0 left
    done
}

test_a_broadcast_outlives_a_root_that_leaves_and_exits_at_once() {
    use_job 3
    start_ranks broadcast-and-quit 0 1 2
    ends 0 0
    touch go
    ends 1 0 'got 42'
    ends 2 0 'got 42'
}

test_a_mismatch_with_rank_zero_is_found_after_it_has_ended() {
    use_job 2
    start_ranks two-roots 0 1
    ends 0 0
    touch go
    ends 1 1 'root is 0 on rank 0 .* but 1 on rank 1'
}

test_a_set_without_rank_zero_outlives_it_and_is_still_checked() {
    use_job 3
    start_ranks disagree-later 0 1 2
    ends 0 137
    touch go
    ends 1 1 'went on' 'count is 1 on rank 1 .* but 2 on rank 2'
    ends 2 1 'went on' 'count is 1 on rank 1 .* but 2 on rank 2'
}

test_the_death_of_rank_zero_is_noticed_even_if_its_child_lives() {
    use_job 3
    export TUTTI_LIVENESS=1h
    for action in die fork-and-die; do
        start_ranks $action 0 1 2
        ends 0 137
        ends 1 1 'needs rank 0, which ended without leaving the job'
        ends 2 1 'needs rank 0, which ended without leaving the job'
    done
    touch go
    eventually child_has_ended
}

child_has_ended() { [[ -z $(find /proc/[0-9]*/fd/1 -lname "$PWD/0.log" 2>/dev/null) ]]; }

test_one_of_two_ranks_cannot_take_over_from_a_frozen_rank_zero() {
    use_job 2
    TUTTI_LIVENESS=2s start_ranks freeze 0 1
    ends 1 1 'rank 0 gave no sign of life .* no majority'
}

test_rank_zero_is_lost_when_it_exits_without_leaving() {
    use_job 2
    start_ranks exit 0 1
    ends 0 3
    ends 1 1 'needs rank 0, which ended without leaving the job'
}

test_the_coordinator_takes_no_signals() {
    use_job 2
    start_ranks linger 0 1
    eventually has_said 0 'of 2'
    local status mask
    status=$(grep -l '^Name:.tutti-coord' /proc/"${processes[0]}"/task/*/status)
    mask=$(sed -n 's/^SigBlk:\t//p' "$status")
    for signal in HUP INT TERM USR1 CHLD; do ((16#$mask >> ($(kill -l $signal) - 1) & 1)); done
}

test_an_unknown_interface_is_an_error_that_lists_the_known_ones() {
    use_job 2
    start_ranks greet 0
    TUTTI_INTERFACE=lo,absent0 start_ranks greet 1
    ends 1 1 '"absent0", but .* are: .*\blo\b'
    ends 0 1 'rank 1'
}

address=$(own_loopback):20000
run_tests
