#!/usr/bin/env bash
# The coordinator's process or host is killed, stopped or cut off during an elastic loop. The job never splits, and loses
# no step that it has committed.
#
# SEED chooses how the job starts, the placement, the settings, the operations and the moments. scripts/soak runs many seeds.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/runs.sh"

# Usage: start_here PLACEMENT... Starts a job on virtual hosts, with plain variables or a store.
start_here() {
    draw hosts "$@"
    draw choice '' store
    by_hand "$hosts" "$rank_program" commit "$seed" ${choice:+"$choice"}
    work_for_a_moment
}

# Usage: start_apart PLACEMENT... The same on three pretend hosts.
start_apart() {
    place_apart "$@"
    draw choice '' store
    start_ranks_apart "$rank_program" commit "$seed" ${choice:+"$choice"}
    work_for_a_moment
}

# Usage: launch_apart PLACEMENT... The same with a launcher on each host, which is the process hostH.
launch_apart() {
    place_apart "$@"
    local host slots
    IFS=, read -ra slots <<<"$hosts"
    for host in 0 1 2; do
        start_in_host $host env TUTTI_KEY=secret TUTTI_INTERFACE="${TUTTI_INTERFACE//lo/eth0}" "$tutti" run --no-bind \
            --hosts "host0:${slots[0]},host1:${slots[1]},host2:${slots[2]}" --rendezvous host0:29400 --min-ranks 2 \
            "$rank_program" commit "$seed" >>job.log 2>&1
        processes[host$host]=$!
    done
    work_for_a_moment
}

work_for_a_moment() {
    local rank
    echo "hosts $hosts, $choice"
    without
    for rank in "${survivors[@]}"; do
        will_say "$rank" 'works with'
        process_of[rank]=$(sed -n "s/^rank $rank has the process //p" job.log)
    done
    draw choice 0 0.003 0.01 0.02
    sleep "$choice"
}

# Usage: strike SIGNAL PROCESS... Some may have ended with the first.
strike() {
    kill -"$1" "${@:2}" || true
    touch struck
}

# Sets `first_host` to its processes, with any launcher's two, and `survivors` to the ranks elsewhere.
find_first_host() {
    local rank
    first_host=()
    if [[ -v processes[host0] ]]; then first_host=("$(parent_of "${process_of[0]}")" "${processes[host0]}"); fi
    for rank in ${on[0]}; do first_host+=("${process_of[rank]}"); done
    # shellcheck disable=SC2086
    without ${on[0]}
}

parent_of() { sed -n 's/^PPid:\t//p' "/proc/$1/status"; }

# Usage: host_ends HOST STATUS. Its launcher does, or else each of its ranks.
host_ends() {
    # shellcheck disable=SC2086
    if [[ -v processes[host$1] ]]; then ends "host$1" "$2"; else all_end "$2" ${on[$1]}; fi
}

# Two sets that had committed the same step would be two jobs, or the later would have lost the step.
finish() {
    survivors_finish
    if sort -u commits | cut -d ' ' -f 1 | uniq -d | grep .; then false; fi
}

test_coordinator_killed() {
    begin_run
    start_here 2 3 5 2,2 1,1,1 1,3 2,1,2
    strike KILL "${process_of[0]}"
    without 0
    survivors_work
    ends 0 137
    finish
}

test_coordinator_stopped_and_woken() {
    begin_run
    TUTTI_LIVENESS=$liveness start_here 3 4 2,2 1,1,1 1,3 2,1,2
    strike STOP "${process_of[0]}"
    without 0
    survivors_work
    wakes_to_an_error 0
    finish
}

# A take-over waits for the report of each rank. So one that is stopped for a moment keeps it from ending.
test_second_rank_killed_during_the_takeover() {
    begin_run
    start_here 4 5 2,2 1,3 2,1,2
    draw second 1 1 2
    draw choice 0 0.0005 0.002 0.02
    draw victim "$last" ''
    if [[ -n $victim ]]; then kill -STOP "${process_of[victim]}"; fi
    kill -KILL "${process_of[0]}"
    pause "$choice"
    strike KILL "${process_of[second]}"
    if [[ -n $victim ]]; then kill -CONT "${process_of[victim]}"; fi
    without 0 "$second"
    survivors_work
    all_end 137 0 "$second"
    finish
}

test_successor_stopped_during_the_takeover() {
    begin_run
    TUTTI_LIVENESS=$liveness start_here 4 5 2,2 1,3 2,1,2
    draw choice 0 0.0005 0.002
    kill -KILL "${process_of[0]}"
    pause "$choice"
    strike STOP "${process_of[1]}"
    without 0 1
    survivors_work
    ends 0 137
    wakes_to_an_error 1
    finish
}

# Usage: kill_first_host START. Sometimes its sockets are seen to close, and sometimes it is as if its power had failed.
kill_first_host() {
    export TUTTI_LIVENESS=$liveness
    "$1" 1,1,1 1,2,1 2,2,1
    find_first_host
    draw choice closes fails
    if [[ $choice == fails ]]; then sever 0 1 2; fi
    strike KILL "${first_host[@]}"
    survivors_work
    host_ends 0 137
    finish
}

stop_first_host() {
    export TUTTI_LIVENESS=$liveness
    "$1" 1,1,1 1,2,1 2,2,1
    find_first_host
    strike STOP "${first_host[@]}"
    survivors_work
    draw choice 0 0 0.5 1.5 # The other launchers may or may not have given the first up by then.
    sleep "$choice"
    kill -CONT "${first_host[@]}"
    host_ends 0 3
    finish
}

cut_off_first_host() {
    export TUTTI_LIVENESS=$liveness
    "$1" 1,1,1 1,2,1 2,2,1 2,1,1
    sever 0 1 2
    touch struck
    side_without 0
    survivors_work
    the_rest_are_out
    finish
}

test_coordinators_host_killed() {
    begin_run
    kill_first_host start_apart
}

test_coordinators_host_stopped_and_woken() {
    begin_run
    stop_first_host start_apart
}

test_coordinators_host_cut_off() {
    begin_run
    cut_off_first_host start_apart
}

test_first_host_of_a_rendezvous_killed() {
    begin_run
    kill_first_host launch_apart
}

test_first_host_of_a_rendezvous_stopped_and_woken() {
    begin_run
    stop_first_host launch_apart
}

test_first_host_of_a_rendezvous_cut_off() {
    begin_run
    cut_off_first_host launch_apart
}

test_only_the_leader_of_a_rendezvous_stopped_and_woken() {
    begin_run
    export TUTTI_LIVENESS=$liveness
    launch_apart 1,1,1 2,1,1 3,1,1
    find_first_host
    strike STOP "${first_host[0]}"
    eventually has_said job 'its ranks go on'
    kill -CONT "${first_host[0]}"
    eventually has_said job 'host host0 lost touch'
    without
    finish
}

test_first_host_of_a_rendezvous_killed_and_then_its_successor() {
    begin_run
    export TUTTI_LIVENESS=$liveness
    launch_apart 1,2,2 1,3,1
    find_first_host
    draw choice 0 0.0005 0.002 0.02
    draw second KILL KILL STOP
    strike KILL "${first_host[@]}"
    pause "$choice"
    strike "$second" "${process_of[1]}"
    without 0 1
    survivors_work
    host_ends 0 137
    finish
}

run_tests
