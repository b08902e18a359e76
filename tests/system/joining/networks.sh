#!/usr/bin/env bash
# Jobs across hosts that are network namespaces.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

# Usage: start_job ADDRESS HOST... Starts a rank on each of the hosts, and waits until all have reduced.
start_job() {
    local rank hosts=("${@:2}")
    for rank in "${!hosts[@]}"; do
        start_on "${hosts[rank]}" "$rank" env TUTTI_RANK="$rank" TUTTI_SIZE=${#hosts[@]} TUTTI_COORDINATOR="$1" \
            TUTTI_KEY=secret "$rank_program" linger
    done
    for rank in "${!hosts[@]}"; do eventually has_said "$rank" "^rank|error"; done
}

end_job() {
    touch go
    for rank in "${!processes[@]}"; do ends "$rank" 0; done
    rm go
}

# Usage: listens_only_at HOST PATTERN
listens_only_at() {
    in_host "$1" ss -Hltn | awk '{ print $4 }' >"listeners$1.log"
    has_said "listeners$1" "$2"
    if grep -vE "$2" "listeners$1.log"; then false; fi
}

test_the_interface_that_leads_to_the_coordinator_is_taken() {
    use_hosts 2 2
    start_job "$(host_ipv4 0 1):20000" 0 1 0 1
    has_said 0 'self ucx shm ucx'
    listens_only_at 0 "^$(host_ipv4 0 1):"
    listens_only_at 1 "^$(host_ipv4 1 1):"
    end_job
}

test_a_name_for_loopback_and_a_container_bridge_mislead_nobody() {
    use_hosts 2
    echo '127.0.1.1 host0' >names
    in_host 0 mount --bind "$PWD/names" /etc/hosts
    for host in 0 1; do
        in_host $host ip link add docker0 up type veth peer name inside
        in_host $host ip link set inside up
        in_host $host ip address add 10.77.99.1/24 dev docker0
    done
    start_job host0:20000 0 1
    listens_only_at 0 "^(\*|$(host_ipv4 0)):"
    listens_only_at 1 "^$(host_ipv4 1):"
    end_job
}

test_a_host_with_only_ipv6_meets_one_with_both() {
    use_hosts 3
    in_host 1 ip -4 address flush dev eth0
    start_job "[$(host_ipv6 0)]:20000" 0 1 2
    for host in 0 1 2; do listens_only_at $host '^\[fd77:'; done
    end_job
}

test_the_settings_confine_the_coordinator_and_ucx() {
    use_hosts 2 2
    export TUTTI_INTERFACE=eth1 TUTTI_PORTS=20000-20006
    # Twice, since the first job's connections linger. Those of UCX may keep their two ports.
    for _ in 1 2; do
        start_job host0:20000 0 0 1
        listens_only_at 0 "^($(host_ipv4 0):20000|\[$(host_ipv6 0 1)\]:20000|$(host_ipv4 0 1):2000[0-6])$"
        listens_only_at 1 "^$(host_ipv4 1 1):2000[0-6]$"
        end_job
    done
}

test_too_few_ports_are_an_error_that_says_so() {
    use_hosts 2
    TUTTI_PORTS=20000 start_job host0:20000 0 1
    ends 0 1 'cannot listen at any port from 20000 to 20000 .* widen TUTTI_PORTS'
    ends 1 1 'rank 0'
    TUTTI_PORTS=20010-20011 start_job host0:20010 0 1
    ends 0 1 'none of the ports 20010-20011 is free on "eth0"'
    ends 1 1 'rank 0'
    TUTTI_PORTS=20001-20002 start_on 1 job "$tutti" run -n 3 --virtual-hosts 1,1,1 "$rank_program"
    ends job 1 'none of the ports 20001-20002 is free'
}

test_ranks_that_are_cut_off_from_rank_zero_fail() {
    use_hosts 2
    export TUTTI_LIVENESS=2s TUTTI_SIZE=2 TUTTI_COORDINATOR=host0:20000 TUTTI_KEY=secret
    start_on 0 0 env TUTTI_RANK=0 "$rank_program" linger
    start_on 1 1 env TUTTI_RANK=1 "$rank_program" die
    eventually has_said 1 'of 2'
    in_switch ip link set host0eth0 nomaster
    ends 1 1 'rank 0 gave no sign of life'
}

test_a_successor_on_the_first_host_is_found_although_its_name_means_loopback_there() {
    use_hosts 2
    echo '127.0.1.1 host0' >names
    in_host 0 mount --bind "$PWD/names" /etc/hosts
    export TUTTI_SIZE=3 TUTTI_COORDINATOR=host0:20000 TUTTI_KEY=secret
    local rank
    for rank in 0 1 2; do start_on $((rank / 2)) $rank env TUTTI_RANK=$rank "$rank_program" disagree-later; done
    ends 0 137
    touch go
    for rank in 1 2; do ends $rank 1 'went on' 'count is 1 on rank 1'; done
}

test_a_firewall_that_hides_the_standbys_is_an_error_at_start_up() {
    use_hosts 2
    in_host 0 nft 'table inet wall { chain input { type filter hook input priority 0;
        iifname eth0 tcp dport != 20000 tcp flags syn reject with tcp reset; }; }' || skip "it needs nftables"
    start_job host0:20000 0 1
    ends 1 1 'rank 1 cannot reach the standby of rank 0 .*refused.* TUTTI_PORTS'
    ends 0 1 'rank 1'
}

test_names_do_not_decide_who_shares_a_host() {
    use_hosts 2
    export TUTTI_SIZE=3 TUTTI_COORDINATOR=host0:20000 TUTTI_KEY=secret
    in_host 1 hostname host0
    start_on 0 0 env TUTTI_RANK=0 "$rank_program" talk-to-all
    # shellcheck disable=SC2016
    start_on 0 1 env TUTTI_RANK=1 unshare --uts --ipc --pid --fork sh -c 'hostname other && "$0" talk-to-all' "$rank_program"
    start_on 1 2 env TUTTI_RANK=2 "$rank_program" talk-to-all
    ends 0 0 'self shm ucx'
    ends 1 0
    ends 2 0
}

test_a_job_on_one_host_opens_no_port() {
    use_hosts 1
    start_on 0 job "$tutti" run -n 2 "$rank_program" linger
    eventually has_said job 'of 2'
    [[ -z $(in_host 0 ss -Hatun) ]]
    end_job
}

run_tests
