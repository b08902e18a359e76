# shellcheck shell=bash disable=SC2034
# What the scripts whose tests are drawn from a SEED share.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/jobs.sh"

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
    local rank name
    for rank in "${survivors[@]}"; do
        for name in job "host${host_of[rank]:-}" "$rank"; do
            if [[ -v processes[$name] ]]; then ends "$name" 0; fi
        done
    done
    for rank in "${survivors[@]}"; do says "$rank" "finished with ${survivors[*]}\$"; done
    (($(grep -c ' finished with ' job.log) == ${#survivors[@]}))
    end_run
}

end_run() {
    if has_said job ' is wrong: |killed by signal (4|6|7|8|11|13) '; then false; fi
    export -n FAULT_RUN
    if grep -lsxzF "FAULT_RUN=$PWD" /proc/[0-9]*/environ | grep .; then false; fi
}

# Usage: wakes_to_an_error RANK. The survivors work on meanwhile.
wakes_to_an_error() {
    kill -CONT "${processes[$1]}"
    ends "$1" 3
    says "$1" 'is out: '
}

# Usage: pause SECONDS. Unlike `sleep`, it starts no process, which would take longer than a take-over.
pause() {
    local now=${EPOCHREALTIME//[.,]/} microseconds
    printf -v microseconds %.0f "$1e6"
    while ((${EPOCHREALTIME//[.,]/} < now + microseconds)); do :; done
}

# Usage: place_apart PLACEMENT... Draws the `hosts`, makes three pretend hosts, and sets `on` to each one's ranks.
place_apart() {
    local rank
    FAULT_RUN='' use_hosts 3 # whose holders outlive the run
    in_switch nft add table bridge cut || skip "it needs nftables for bridges"
    draw hosts "$@"
    place "$hosts"
    on=()
    for rank in "${!host_of[@]}"; do on[host_of[rank]]+=" $rank"; done
}

# Usage: start_ranks_apart COMMAND... As by_hand, on the pretend hosts.
start_ranks_apart() {
    local rank
    for rank in "${!host_of[@]}"; do
        start_in_host "${host_of[rank]}" env TUTTI_RANK="$rank" TUTTI_SIZE="$size" TUTTI_COORDINATOR=host0:29400 \
            TUTTI_KEY=secret TUTTI_INTERFACE="${TUTTI_INTERFACE//lo/eth0}" "$@" >>job.log 2>&1
        processes[$rank]=$!
    done
}

# Usage: sever HOST OTHER... Packets between HOST and the others vanish in the switch, so a sender is told nothing. All are
# cut at one moment, since losses that come one after another leave other majorities.
sever() {
    local other rules=''
    for other in "${@:2}"; do
        rules+="iifname host$1eth0 oifname host${other}eth0 drop; iifname host${other}eth0 oifname host$1eth0 drop; "
    done
    in_switch nft "table bridge cut { chain forward { type filter hook forward priority 0; $rules }; }"
}

# Usage: side_without HOST. Sets `survivors` to the side that goes on once HOST is cut off: the larger, or rank 0's.
side_without() {
    local own
    read -ra own <<<"${on[$1]}"
    without "${own[@]}"
    if ((2 * ${#own[@]} + ($1 == 0) > size)); then survivors=("${own[@]}"); fi
}

# Every rank that is no survivor ends with an error, and so does its launcher.
the_rest_are_out() {
    local rank name
    for rank in "${!host_of[@]}"; do
        [[ " ${survivors[*]} " == *" $rank "* ]] && continue
        for name in "host${host_of[rank]}" "$rank"; do
            if [[ -v processes[$name] ]]; then ends "$name" 3; fi
        done
    done
}
