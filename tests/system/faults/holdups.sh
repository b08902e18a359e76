#!/usr/bin/env bash
# Healthy ranks whose output, sink or engine lock is held up, or that are paused or interrupted.
# shellcheck source-path=SCRIPTDIR disable=SC2016
source "$(dirname "$0")/jobs.sh"

test_a_full_stderr_stops_neither_heartbeats_nor_a_time_out() {
    TUTTI_LIVENESS=1s by_hand 2 "$rank_program" fill-stderr
    all_end 0 0 1
}

test_a_stuck_sink_holds_up_no_time_out_no_child_and_not_the_exit() {
    TUTTI_LIVENESS=1s launch 2 "$rank_program" block-the-sink
    ends job 0 'tutti: rank 0: barrier.* has waited' 'in a process that is not in a job' 'the last record'
}

test_the_sink_gets_all_records_in_order_before_the_process_ends() {
    start job "$rank_program" end-ahead-of-the-sink
    ends job 0
    [[ $(sed -n 's/^rank 0 .*record //p' job.log) == "$(seq 10)" ]]
}

test_an_uncaught_error_of_a_future_comes_after_the_earlier_records() {
    ulimit -c 0
    start job "$rank_program" throw-ahead-of-the-sink
    ends job 134 'rank 0 .*the explanation' 'nobody catches this'
}

test_what_a_slow_sink_has_not_taken_when_the_runtime_ends_goes_to_stderr() {
    start job "$rank_program" leave-ahead-of-the-sink
    ends job 0 '^rank 0 .*record 1$' '^tutti: .*record 100$'
    [[ $(sed -n 's/.*record //p' job.log | sort -nu) == "$(seq 100)" ]]
    [[ $(<job.log) != *'too late'* ]]
}

# The coordinator warns that the ranks name another trace, while the launcher's output is full.
test_the_coordinator_goes_on_while_nobody_reads_the_launcher() {
    mkfifo output
    exec 7<>output
    dd if=/dev/zero of=output bs=4096 oflag=nonblock 2>/dev/null || true
    "$tutti" run -n 2 --trace job.json sh -ec 'TUTTI_TRACE=other.json "$0" work; touch done.$TUTTI_RANK' \
        "$rank_program" >output 2>&1 7<&- &
    processes[job]=$!
    eventually test -e done.0 -a -e done.1
    tr -d '\0' <output >job.log 7<&- &
    exec 7<&-
    ends job 0
    eventually has_said job "but the job's is"
}

test_a_time_out_fires_while_200_threads_want_the_engine_lock() {
    launch 2 "$rank_program" crowd-the-lock
    ends job 0
}

test_a_rank_that_is_in_a_combine_for_three_liveness_limits_is_alive() {
    TUTTI_LIVENESS=1s by_hand 1,1 "$rank_program" combine-for-long 3
    succeeds_quietly
}

test_a_pause_does_not_time_out_a_name() {
    by_hand 2 "$rank_program" await-a-name
    will_say 0 'is ready'
    kill -STOP "${processes[@]}"
    sleep 3.5
    kill -CONT "${processes[@]}"
    sleep 0.7
    touch go
    all_end 0 0 1
}

test_signals_do_not_shorten_the_start_up_time_out() {
    TUTTI_STARTUP_TIMEOUT=10s launch 2 "$rank_program" join-amid-signals
    succeeds_quietly
}

run_tests
