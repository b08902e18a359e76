#!/usr/bin/env bash
# Many ranks, and the limit on open files.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

singles=(run -n 24 --virtual-hosts "$(printf '1,%.0s' {1..23})1")

test_128_ranks_start_on_four_hosts() {
    if grep -q __asan_init "$rank_program"; then skip 'so many ranks take too long under AddressSanitizer'; fi
    start job "$tutti" run -n 128 --virtual-hosts 32,32,32,32 "$rank_program"
    ends job 0
    (($(grep -c ' of 128: ' job.log) == 128))
}

test_a_rank_has_no_more_open_files_than_the_manual_says() {
    start job "$tutti" "${singles[@]}" "$rank_program" talk-to-all
    ends job 0
    (($(sed -n 's/^open files: //p' job.log) <= 3 + 14 + 10 + 2 * 23))
}

test_a_rank_raises_its_soft_limit() {
    start job "$tutti" "${singles[@]}" prlimit --nofile=10: "$rank_program" talk-to-all
    ends job 0
}

test_a_rank_that_cannot_start_names_the_limit_and_the_need() {
    start job "$tutti" run -n 2 prlimit --nofile=10 "$rank_program"
    ends job 1 'rank . needs up to [0-9]+ open files, but the limit is 10;'
}

test_a_rank_whose_connections_do_not_fit_names_the_limit_and_the_need() {
    # shellcheck disable=SC2016
    start job "$tutti" "${singles[@]}" sh -c '[ "$TUTTI_RANK" != 5 ] || ulimit -n 36; exec "$0" talk-to-all' "$rank_program"
    ends job 1 'rank 5 needs up to [0-9]+ open files, but the limit is 36;'
}

# UCX may abort after its own message, which names the limit too.
test_a_rank_whose_program_takes_the_room_for_connections_names_the_limit() {
    start job prlimit --core=0 "$tutti" "${singles[@]}" "$rank_program" crowd-out
    eventually has_ended job
    has_said job 'rank 0.*open files.*(current:|the limit is) 64\b'
}

test_a_coordinator_that_does_not_fit_names_the_limit_and_the_need() {
    start 0 env TUTTI_RANK=0 TUTTI_SIZE=100 TUTTI_COORDINATOR="@test-$$" prlimit --nofile=64 "$rank_program"
    ends 0 1 'holds the coordinator, needs up to 1[0-9]{2} open files, but the limit is 64;'
}

run_tests
