# shellcheck shell=bash disable=SC2034
# Usage: SCRIPT FAULT_RANK TUTTI_PROGRAM [PATTERN]
#
# What the scripts of this folder add to the harness. All ranks of a test write to job.log.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/../../support/harness.sh"

# A rank that is found lost has been found so by its death, unless a test says otherwise.
export TUTTI_LIVENESS=1h

# Usage: place HOSTS, as for --virtual-hosts. Sets `size`, `last`, and `host_of` each rank.
place() {
    local count host=0
    host_of=()
    for count in ${1//,/ }; do
        while ((count-- > 0)); do host_of+=("$host"); done
        ((++host))
    done
    size=${#host_of[@]} last=$((${#host_of[@]} - 1))
    rm -f go
    : >job.log
}

# Usage: launch HOSTS [OPTION...] COMMAND... The launcher is the process `job`.
launch() {
    place "$1"
    start job "$tutti" run -n "$size" --virtual-hosts "$1" --grace 50s --no-bind "${@:2}"
}

# Usage: by_hand HOSTS COMMAND... Rank 0 holds the coordinator, and each process is called by its rank.
by_hand() {
    local rank
    place "$1"
    for rank in "${!host_of[@]}"; do
        env --default-signal TUTTI_RANK="$rank" TUTTI_SIZE="$size" TUTTI_COORDINATOR="@$PWD" \
            TUTTI_VIRTUAL_HOST="${host_of[rank]}" "${@:2}" >>job.log 2>&1 &
        processes[$rank]=$!
    done
}

# Usage: says RANK PATTERN, will_say RANK PATTERN
says() { has_said job "^rank $1 $2"; }
will_say() { eventually has_said job "^rank $1 $2|^rank [0-9]+ is wrong" && says "$@"; }

# Usage: all_end STATUS RANK...
all_end() {
    local rank
    for rank in "${@:2}"; do ends "$rank" "$1"; done
}

# Every rank is done, and nothing else was said.
succeeds_quietly() {
    if [[ -v processes[job] ]]; then ends job 0; else all_end 0 "${!host_of[@]}"; fi
    (($(grep -c '^rank [0-9]* is done$' job.log) == size && $(wc -l <job.log) == size))
}

is_stopped() { grep -q '^State:.T' "/proc/$1/status"; }
is_over() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }
