# shellcheck shell=bash disable=SC2034
# Usage: SCRIPT RANK_PROGRAM TUTTI_PROGRAM [PATTERN]
#
# A script sources this, defines functions whose names start with `test_`, and calls run_tests. Each runs in a subshell
# and a folder of its own, and fails with its first command that does. The report is in TAP.

rank_program=$(realpath "$1")
tutti=$(realpath "$2")
pattern=${3:-}
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/hosts"

# Linux has all of 127.0.0.0/8 on loopback, so tests that run side by side need not share an address.
own_loopback() { echo "127.77.$((BASHPID / 250 % 250)).$((BASHPID % 250 + 1))"; }

# Usage: start NAME COMMAND... Its output goes to NAME.log.
start() {
    "${@:2}" >"$1.log" 2>&1 &
    processes[$1]=$!
}

# Usage: start_on HOST NAME COMMAND...
start_on() {
    start_in_host "$1" "${@:3}" >"$2.log" 2>&1
    processes[$2]=$!
}

eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || return
        sleep 0.02
    done
}

has_ended() { ! kill -0 "${processes[$1]}" 2>/dev/null; }
has_said() { grep -qE -- "$2" "$1.log"; }

# Usage: ends NAME STATUS [PATTERN...]
ends() {
    local status=0 expected
    eventually has_ended "$1"
    wait "${processes[$1]}" || status=$?
    unset "processes[$1]"
    ((status == $2))
    for expected in "${@:3}"; do has_said "$1" "$expected"; done
}

# Usage: is_listening HOST:PORT
is_listening() { (: <>"/dev/tcp/${1%:*}/${1##*:}") 2>/dev/null; }

end_test() {
    kill -KILL "${processes[@]}" 2>/dev/null || true
    if [[ -v hosts_folder ]]; then remove_hosts; fi
}

use_hosts() {
    make_hosts "$@"
    trap end_test EXIT
}

run_test() {
    declare -gA processes=()
    cd "$2" || exit
    trap end_test EXIT
    trap 'echo "failed: $BASH_COMMAND, from line ${BASH_LINENO[-3]}"' ERR
    set -eE
    export HOME=$PWD TUTTI_STARTUP_TIMEOUT=50s TUTTI_TIMEOUT=50s
    "$1"
}

run_tests() {
    local name folder status count=0
    for name in $(compgen -A function test_ | grep -- "$pattern"); do
        folder=$(mktemp -d)
        (run_test "$name" "$folder") >"$folder/test.log" 2>&1
        status=$?
        name=${name#test_}
        case $status in
        0) echo "ok $((++count)) ${name//_/ }" ;;
        77) echo "ok $((++count)) ${name//_/ } # SKIP $(sed -n 's/^skipped: //p' "$folder/test.log")" ;;
        *)
            echo "not ok $((++count)) ${name//_/ }"
            tail -n 20 "$folder"/*.log >&2
            ;;
        esac
        rm -r "$folder"
    done
    echo "1..$count"
}
