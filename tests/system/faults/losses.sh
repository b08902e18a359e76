#!/usr/bin/env bash
# Ranks are killed, stopped and cut off inside large operations, and the others shrink their set and go on.
#
# SEED chooses the placement, the settings, the victims, the operations and the moments. scripts/soak runs many seeds.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/runs.sh"

test_killed_one() {
    begin_run
    by_hand "$hosts" "$rank_program" survive "$seed" 0 "$victim" KILL work
    without "$victim"
    survivors_work
    ends "$victim" 137
    survivors_finish
}

test_killed_rank_zero() {
    begin_run
    launch "$hosts" --min-ranks 2 "$rank_program" survive "$seed" 0 0 KILL work
    without 0
    survivors_work
    survivors_finish
}

test_killed_two_at_once() {
    begin_run
    draw second "$second" 0
    launch "$hosts" --min-ranks 1 "$rank_program" survive "$seed" 0 "$victim" KILL work "$second" KILL work
    without "$victim" "$second"
    survivors_work
    survivors_finish
}

test_killed_one_more_during_the_shrink() {
    begin_run
    draw second "$second" 0
    launch "$hosts" --min-ranks 1 "$rank_program" survive "$seed" 0 "$victim" KILL work "$second" KILL shrink
    without "$victim" "$second"
    survivors_work
    survivors_finish
}

test_killed_and_replaced() {
    begin_run
    draw victim "$victim" "$victim" 0
    launch "$hosts" --min-ranks 2 --respawn 1 "$rank_program" survive "$seed" "$size" "$victim" KILL work
    without "$victim"
    survivors+=("$size")
    survivors_work
    survivors_finish
}

test_stopped_and_woken() {
    begin_run
    TUTTI_LIVENESS=$liveness by_hand "$hosts" "$rank_program" survive "$seed" 0 "$victim" STOP work
    without "$victim"
    survivors_work
    wakes_to_an_error "$victim"
    survivors_finish
}

test_stopped_during_the_shrink() {
    begin_run
    TUTTI_LIVENESS=$liveness by_hand "$hosts" "$rank_program" survive "$seed" 0 "$victim" KILL work "$second" STOP shrink
    without "$victim" "$second"
    survivors_work
    ends "$victim" 137
    wakes_to_an_error "$second"
    survivors_finish
}

test_stopped_under_the_launcher() {
    begin_run
    draw victim "$victim" 0
    TUTTI_LIVENESS=$liveness launch "$hosts" --min-ranks 2 "$rank_program" survive "$seed" 0 "$victim" STOP work
    without "$victim"
    survivors_work
    survivors_finish
}

# Starts a job on three pretend hosts, with the coordinator on the first, and lets it work for a moment.
spread_out() {
    place_apart 1,1,1 1,2,1 2,1,1 1,2,2
    TUTTI_LIVENESS=$liveness start_ranks_apart "$rank_program" survive "$seed" 0
    without
    survivors_work
    draw choice 0 0.01 0.02 0.03
    sleep "$choice"
}

test_cut_off_host() {
    begin_run
    spread_out
    draw choice 1 2
    sever "$choice" 0 $((3 - choice))
    side_without "$choice"
    survivors_work
    the_rest_are_out
    survivors_finish
}

test_cut_between_two_hosts_that_reach_the_coordinator() {
    begin_run
    spread_out
    sever 1 2
    local one_side="works with${on[0]}(( [${on[1]// /}])+|( [${on[2]// /}])+)\$"
    will_say 0 "$one_side"
    read -ra survivors < <(grep -E "^rank 0 $one_side" job.log | sed 's/.*with //')
    the_rest_are_out
    survivors_finish
}

run_tests
