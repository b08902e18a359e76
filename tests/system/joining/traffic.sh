#!/usr/bin/env bash
# What really crosses the links between hosts that are network namespaces.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

# Usage: reduce_on HOST... Runs some allreduces of 4 MiB, with a rank on each of the hosts.
reduce_on() {
    local rank hosts=("$@")
    for rank in "${!hosts[@]}"; do
        start_on "${hosts[rank]}" "$rank" env TUTTI_RANK="$rank" TUTTI_SIZE=$# TUTTI_COORDINATOR=host0:20000 TUTTI_KEY=secret \
            "$tutti" bench -b 4M -e 4M -n 1 -w 0
    done
    for rank in "${!hosts[@]}"; do ends "$rank" 0; done
}

bytes_sent_on() { in_host 1 cat "/sys/class/net/$1/statistics/tx_bytes"; }

test_an_allreduce_crosses_the_link_once_however_many_ranks_the_hosts_have() {
    use_hosts 2
    reduce_on 0 1
    local once before
    once=$(bytes_sent_on eth0)
    reduce_on 0 1 0 1 0
    ((($(bytes_sent_on eth0) - once) * 10 < once * 11))

    before=$(bytes_sent_on eth0)
    TUTTI_HIERARCHICAL=0 reduce_on 0 1 0 1 0
    (($(bytes_sent_on eth0) - before > once * 2))
}

test_one_large_allreduce_is_shared_evenly_between_the_interfaces() {
    use_hosts 2 2
    TUTTI_INTERFACE=eth0,eth1 reduce_on 0 0 1 1
    local first second
    first=$(bytes_sent_on eth0)
    second=$(bytes_sent_on eth1)
    ((first * 10 < second * 12 && second * 10 < first * 12))
}

run_tests
