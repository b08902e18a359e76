#!/usr/bin/env bash
# Ranks are killed, stopped and cut off inside large operations, and the others shrink their set and go on.
#
# SEED chooses the placement, the settings, the victims, the operations and the moments. scripts/soak runs many seeds.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/jobs.sh"

seed=${SEED:-1}
liveness=${LIVENESS:-2s}

# Usage: draw VARIABLE CHOICE... Bash's own generator differs between its versions.
draw() {
    local choices=("${@:2}")
    state=$(((state * 1103515245 + 12345) % 2147483648))
    printf -v "$1" %s "${choices[state / 65536 % ${#choices[@]}]}"
}

# Draws the settings, the `hosts`, and a `victim` and a `second` one, which are not rank 0.
begin_run() {
    state=$(cksum <<<"$seed ${FUNCNAME[1]}")
    state=${state%% *}
    export TUTTI_LANES TUTTI_HIERARCHICAL TUTTI_INTERFACE FAULT_RUN=$PWD
    hosts='' victim='' second='' choice=''
    draw TUTTI_LANES auto auto 1 3
    draw TUTTI_HIERARCHICAL auto auto 0
    draw TUTTI_INTERFACE lo lo lo,lo
    draw hosts 3 4 5 2,2 3,1 1,1,1 2,1,2
    place "$hosts"
    mapfile -t others < <(seq "$last")
    draw victim "${others[@]}"
    second=$((victim % last + 1))
    echo "seed $seed: hosts $hosts, lanes $TUTTI_LANES, hierarchical $TUTTI_HIERARCHICAL, interfaces $TUTTI_INTERFACE"
}

# Usage: without RANK... Sets `survivors` to the other ranks.
without() {
    local rank
    survivors=()
    for ((rank = 0; rank < size; ++rank)); do [[ " $* " == *" $rank "* ]] || survivors+=("$rank"); done
}

survivors_work() { will_say "${survivors[0]}" "works with ${survivors[*]}\$"; }

# Exactly the survivors finish, as one set. No result was wrong, nobody crashed, and no process is left.
survivors_finish() {
    touch end
    if [[ -v processes[job] ]]; then ends job 0; else all_end 0 "${survivors[@]}"; fi
    local rank
    for rank in "${survivors[@]}"; do says "$rank" "finished with ${survivors[*]}\$"; done
    (($(grep -c ' finished with ' job.log) == ${#survivors[@]}))
    end_run
}

end_run() {
    if has_said job ' is wrong: |killed by signal (4|6|7|8|11|13) '; then false; fi
    if [[ -v hosts_folder ]]; then return; fi # whose holders are still there
    export -n FAULT_RUN
    if grep -lsxzF "FAULT_RUN=$PWD" /proc/[0-9]*/environ | grep .; then false; fi
}

# Usage: wakes_to_an_error RANK. The survivors work on meanwhile.
wakes_to_an_error() {
    kill -CONT "${processes[$1]}"
    ends "$1" 3
    says "$1" 'is out: '
}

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

test_killed_rank_zero_with_the_coordinator() {
    begin_run
    by_hand "$hosts" "$rank_program" survive "$seed" 0 0 KILL work
    ends 0 137
    all_end 3 "${others[@]}"
    for rank in "${others[@]}"; do says "$rank" 'is out: .*rank 0 has ended.*coordinator'; done
    end_run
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

# Starts a job on three pretend hosts, with the coordinator on the first, and lets it work for a moment. Sets `on` to each
# host's ranks.
spread_out() {
    local rank
    use_hosts 3
    in_host 0 nft add table inet cut || skip "it needs nftables"
    draw hosts 1,1,1 1,2,1 2,1,1 1,2,2
    place "$hosts"
    on=()
    for rank in "${!host_of[@]}"; do
        start_in_host "${host_of[rank]}" env TUTTI_RANK="$rank" TUTTI_SIZE="$size" TUTTI_COORDINATOR=host0:29400 \
            TUTTI_KEY=secret TUTTI_LIVENESS="$liveness" TUTTI_INTERFACE="${TUTTI_INTERFACE//lo/eth0}" \
            "$rank_program" survive "$seed" 0 >>job.log 2>&1
        processes[$rank]=$!
        on[host_of[rank]]+=" $rank"
    done
    without
    survivors_work
    draw choice 0 0.01 0.02 0.03
    sleep "$choice"
}

# Usage: sever HOST OTHER... Packets between HOST and the others vanish as they arrive, so a sender is told nothing.
sever() {
    local other
    for other in "${@:2}"; do
        deafen "$1" "$other"
        deafen "$other" "$1"
    done
}

deafen() {
    in_host "$1" nft "table inet cut { chain input { type filter hook input priority 0; ip saddr $(host_ipv4 "$2") drop; }; }"
}

# Every rank that is no survivor ends with an error.
the_rest_are_out() {
    local rank
    for rank in "${!host_of[@]}"; do [[ " ${survivors[*]} " == *" $rank "* ]] || ends "$rank" 3; done
}

# The side that has the coordinator goes on.
test_cut_off_host() {
    begin_run
    spread_out
    draw choice 0 1 2 2
    sever "$choice" $(((choice + 1) % 3)) $(((choice + 2) % 3))
    # shellcheck disable=SC2086
    if ((choice == 0)); then without ${on[1]} ${on[2]}; else without ${on[choice]}; fi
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
