#!/usr/bin/env bash
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

# Usage: farm WORKERS OPTION...
farm() {
    start job "$tutti" run "${@:2}" "$rank_program"
    ends job 0 '^there are 78498 primes below 1000000$'
    [[ $(awk '/^worker/ { ++workers; ranges += $5 } END { print workers, ranges }' job.log) == "$1 100" ]]
}

test_one_worker_does_every_range() { farm 1 -n 2; }
test_workers_on_two_hosts_share_the_ranges_and_all_stop() { farm 3 -n 4 --virtual-hosts 2,2; }

test_a_farm_without_workers_is_refused() {
    start job "$rank_program"
    ends job 1 'needs at least two ranks'
}

run_tests
