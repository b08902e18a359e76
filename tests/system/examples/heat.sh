#!/usr/bin/env bash
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

test_one_rank_finds_the_mean_temperature() {
    start job "$rank_program"
    ends job 0 '^the mean temperature of 4 cells is 50.00$'
}

test_ranks_on_two_hosts_find_the_mean_temperature() {
    start job "$tutti" run -n 3 --virtual-hosts 2,1 "$rank_program"
    ends job 0 '^the mean temperature of 12 cells is 50.00$'
}

test_an_error_is_printed_and_ends_the_program() {
    start job env TUTTI_TIMEOUT=soon "$rank_program"
    ends job 1 '^heat: .*TUTTI_TIMEOUT'
}

run_tests
