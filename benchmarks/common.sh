# shellcheck shell=bash
# For the benchmarks in shell: what they need, and jobs on pretend hosts that run turn by turn.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../scripts/common.sh"
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../tests/support/hosts"

# Usage: require PURPOSE PROGRAM..., where PURPOSE is the argument of scripts/install-packages that installs the programs.
require() {
    local program
    PATH=$PATH:/usr/sbin:/sbin
    "$root/scripts/install-packages" "$1" >&2
    for program in "${@:2}"; do
        command -v "$program" >/dev/null || { echo "$0 needs the program $program." >&2 && exit 2; }
    done
}

# Usage: choose 'PART...' [ARGUMENT...]. Sets `chosen` to the parts that the arguments name, or to all if there are none.
choose() {
    local part
    for part in "${@:2}"; do
        [[ " $1 " == *" $part "* ]] || { echo "usage: $0 [${1// /|}]..." >&2 && exit 2; }
    done
    chosen=${*:2}
    chosen=${chosen:-$1}
}

is_chosen() { [[ " $chosen " == *" $1 "* ]]; }

# Usage: job HOSTS [VARIABLE=VALUE...] PROGRAM [ARGUMENT...], where HOSTS has each rank's host: "0 0 1 1"
job() {
    local hosts rank ranks=()
    read -ra hosts <<<"$1"
    for rank in "${!hosts[@]}"; do
        start_in_host "${hosts[rank]}" env TUTTI_RANK="$rank" TUTTI_SIZE="${#hosts[@]}" TUTTI_COORDINATOR=host0:29400 \
            TUTTI_KEY="benchmark in $hosts_folder" TUTTI_TIMEOUT=60s TUTTI_STARTUP_TIMEOUT=30s "${@:2}"
        ranks+=($!)
    done
    for rank in "${ranks[@]}"; do wait "$rank"; done
}

# Usage: open_mpi HOSTS PROGRAM [ARGUMENT...], where HOSTS is as for `mpirun --host`
# Its ranks yield their cores while they wait, as they must where they outnumber them.
open_mpi() {
    in_host 0 mpirun.openmpi --allow-run-as-root --host "$1" --bind-to none --mca plm_rsh_agent "$root/tests/support/host-shell" \
        --mca pml ob1 --mca btl self,vader,tcp --mca btl_tcp_if_include eth0 --mca oob_tcp_if_include eth0 \
        --mca mpi_yield_when_idle 1 "${@:2}"
}

# Usage: compare TITLE [NAME COMMAND]...
# Runs the commands turn by turn, three times. Prints each one's median, and how many times as long as the first it takes.
compare() {
    local turn index times=() first median
    echo "$1"
    shift
    for ((turn = 0; turn < 3; ++turn)); do
        for ((index = 2; index <= $#; index += 2)); do times[index]+="$(eval "${!index}")"$'\n'; done
    done
    for ((index = 1; index < $#; index += 2)); do
        median=$(sort -n <<<"${times[index + 1]%$'\n'}" | sed -n 2p)
        awk -v name="${!index}" -v time="$median" -v first="${first:=$median}" \
            'BEGIN { printf "  %-28s %10.3f ms %6.2f x\n", name, time, time / first }'
    done
}

limit_links() {
    local port
    for port in host{0,1}eth{0,1}; do in_switch tc qdisc replace dev "$port" root tbf rate 1gbit burst 256k latency 20ms; done
}

# Usage: delay_port PORT NETWORK MICROSECONDS. Holds each packet between a port of the switch and its network, both ways.
delay_port() {
    in_switch ip -batch - <<END
tuntap add $1near mode tap
tuntap add $1far mode tap
link add $1via up type bridge
link set $1 master $1via
link set $1near up txqueuelen 10000 master $1via
link set $1far up txqueuelen 10000 master $2
END
    in_switch setsid -f nice -n -20 "$build/benchmarks/delay_line" "$1near" "$1far" "$3"
}
