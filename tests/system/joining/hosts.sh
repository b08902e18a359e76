#!/usr/bin/env bash
# Which ranks share a host is found by trying, whatever /proc says.
# shellcheck source-path=SCRIPTDIR disable=SC2016
source "$(dirname "$0")/../../support/harness.sh"

# Prefixes for a command. Namespaces of one kernel have one boot id, so a clone only needs the same namespace's number.
as_clone=(unshare --mount sh -ec 'mount -t tmpfs tmpfs /proc/$$/ns; ln -s /dev/null /proc/$$/ns/net; exec "$@"' sh)
without_ids=(unshare --mount sh -ec 'mount -t tmpfs tmpfs /proc/$$/ns; mount -t tmpfs tmpfs /proc/sys/kernel; exec "$@"' sh)
without_proc=(unshare --mount sh -ec 'mount -t tmpfs tmpfs /proc; exec "$@"' sh)

# The loader needs /proc to find a library that lies beside its program.
prepare_to_hide_proc() {
    if ldd "$rank_program" | grep -q 'san\.so' || grep -qa __sanitizer_ "$rank_program"; then skip "a sanitizer needs /proc"; fi
    LD_LIBRARY_PATH=$(dirname "$(ldd "$rank_program" | awk '/libtutti/ { print $3 }')")${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
}

# Usage: spread COMMAND... Starts ranks 0 and 2 on one host, and ranks 1 and 3 on another.
spread() {
    local rank
    for rank in 0 1 2 3; do
        start_on $((rank % 2)) $rank env TUTTI_RANK=$rank TUTTI_SIZE=4 TUTTI_COORDINATOR=host0:20000 TUTTI_KEY=secret "$@"
    done
}

each_pair_shares_memory() {
    ends 0 0 'self ucx shm ucx'
    ends 1 0 'ucx self ucx shm'
    ends 2 0
    ends 3 0
}

test_clones_are_different_hosts() {
    use_hosts 2
    spread "${as_clone[@]}" "$rank_program" talk-to-all
    each_pair_shares_memory
}

test_hosts_of_one_name_are_told_apart_without_boot_ids_and_namespaces() {
    use_hosts 2
    in_host 1 hostname host0
    spread "${without_ids[@]}" "$rank_program"
    each_pair_shares_memory
}

test_hosts_without_proc_start_unless_ucx_is_said_to_need_it() {
    use_hosts 2
    prepare_to_hide_proc
    in_host 1 hostname host0
    spread "${without_proc[@]}" "$rank_program"
    eventually has_said 0 '^rank|^error'
    has_said 0 'needs /proc/net/route, which is hidden' || each_pair_shares_memory
}

test_a_launcher_without_proc_starts_and_signals_its_ranks() {
    use_hosts 1
    prepare_to_hide_proc
    start job "${without_proc[@]}" "$tutti" run -n 2 --grace 50s sh -c 'trap "echo trapped; exit" TERM; "$0" linger' "$rank_program"
    eventually has_said job 'rank 0 of 2: self shm'
    kill -TERM "${processes[job]}"
    ends job 143 trapped
}

test_a_rank_that_is_refused_shared_memory_uses_ucx() {
    start job "$tutti" run -n 3 sh -c '[ $TUTTI_RANK != 0 ] || ulimit -f 100; exec "$0"' "$rank_program"
    ends job 0 'rank 0: cannot create shared memory: .* UCX' 'rank 0 of 3: self ucx ucx' 'rank 1 of 3: ucx self shm'
}

test_a_replacement_without_shared_memory_cannot_join_a_job_of_one_host() {
    start job "$tutti" run -n 4 --min-ranks 4 --respawn 1 \
        sh -c '[ $TUTTI_RANK != 4 ] || ulimit -f 100; exec "$0" replace' "$rank_program"
    eventually has_ended job
    has_said job 'error: this replacement cannot share memory'
}

# Rank 4 comes to the host of rank 0. Rank 5 finds rank 3 alive on the other host, and rank 6 finds only rank 5.
test_replacements_find_their_hosts_among_clones() {
    use_hosts 2
    for host in 0 1; do
        start_on $host $host env TUTTI_KEY=secret "$tutti" run --hosts host0:2,host1:2 --rendezvous host0:20000 \
            --min-ranks 3 --respawn 3 "${as_clone[@]}" "$rank_program" replace
    done
    ends 0 0 'rank 4 of 4: shm self ucx ucx'
    ends 1 0 'rank 5 of 4: ucx shm ucx self' 'rank 6 of 4: ucx ucx shm self'
}

run_tests
