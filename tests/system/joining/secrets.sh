#!/usr/bin/env bash
# Jobs that take their secret from the file in the home folder.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

# Usage: start_rank RANK [ASSIGNMENT...]
start_rank() { start "$1" env TUTTI_RANK="$1" TUTTI_SIZE=2 TUTTI_COORDINATOR="$address" "${@:2}" "$rank_program"; }

# Usage: write_key FOLDER TEXT
write_key() { mkdir -p "$1" && (umask 077 && printf %b "$2" >"$1/.tutti-key"); }

test_ranks_that_race_to_make_the_file_get_one_secret_that_only_the_user_can_read() {
    local rank
    umask 0
    for rank in {0..7}; do start_rank "$rank" TUTTI_SIZE=8; done
    for rank in {0..7}; do ends "$rank" 0 'of 8'; done
    [[ $(stat -c '%n %a %h' .tutti-key*) == '.tutti-key 600 1' ]]
    grep -qxE '[0-9a-f]{32}' .tutti-key
}

test_ranks_whose_files_differ_are_told_what_to_do_on_both_sides() {
    mkdir elsewhere
    start_rank 0
    start_rank 1 HOME="$PWD/elsewhere"
    ends 1 1 'the key is wrong.*same TUTTI_KEY.*same ~/.tutti-key'
    has_said 0 'a process on 127.* was turned away.*same TUTTI_KEY.*same ~/.tutti-key'
    cp -p .tutti-key elsewhere
    start_rank 1 HOME="$PWD/elsewhere"
    ends 0 0 'of 2'
    ends 1 0
}

test_line_ends_are_no_part_of_the_secret() {
    write_key . 'a secret\r\n'
    write_key elsewhere 'a secret\n'
    start_rank 0 TUTTI_SIZE=3
    start_rank 1 TUTTI_SIZE=3 HOME="$PWD/elsewhere"
    start_rank 2 TUTTI_SIZE=3 TUTTI_KEY='a secret'
    for rank in 0 1 2; do ends $rank 0 'of 3'; done
}

# Usage: is_refused HOME PATTERN
is_refused() {
    start_rank 1 HOME="$1"
    ends 1 1 "needs a secret, but .*$2.*TUTTI_KEY"
}

test_a_file_or_a_home_that_is_of_no_use_is_refused_with_the_cause() {
    write_key open secret
    chmod 640 open/.tutti-key
    is_refused "$PWD/open" 'open/.tutti-key" is open to other users \(its mode is 0640'
    write_key empty '\r\n'
    is_refused "$PWD/empty" 'is empty'
    write_key large "$(printf %5000s x)"
    is_refused "$PWD/large" 'has more than 4096 bytes'
    mkdir pipe
    mkfifo -m 600 pipe/.tutti-key
    is_refused "$PWD/pipe" 'is not a file'
    is_refused "$PWD/absent" 'cannot be made \(No such file'
    is_refused relative 'no home folder'
}

test_a_file_of_another_user_is_refused() {
    write_key . secret
    if ((EUID != 0)) || ! chown 1 .tutti-key; then skip "only root can give a file away"; fi
    is_refused "$PWD" 'belongs to another user'
}

test_a_job_that_has_a_key_or_no_port_needs_no_file() {
    for choice in TUTTI_KEY=secret TUTTI_COORDINATOR="@tutti-test-$BASHPID"; do
        for rank in 0 1; do start_rank $rank "$choice" TUTTI_VIRTUAL_HOST=$rank; done
        ends 0 0 'self ucx'
        ends 1 0
    done
    [[ ! -e .tutti-key ]]
}

test_two_batch_jobs_of_one_user_at_one_address_are_kept_apart() {
    start_rank 0 SLURM_JOB_ID=1
    start_rank 1 SLURM_JOB_ID=2
    ends 1 1 "it is another job's"
    start_rank 1 SLURM_JOB_ID=1
    ends 0 0 'of 2'
    ends 1 0
}

test_launchers_at_a_rendezvous_use_the_file_and_keep_it_from_the_environment() {
    use_hosts 2
    mkdir elsewhere
    # shellcheck disable=SC2016
    local command=("$tutti" run --hosts 'host0,host1' --rendezvous host0:7000 sh -c 'env && "$0"' "$rank_program")
    start_on 0 0 "${command[@]}"
    HOME=$PWD/elsewhere start_on 1 1 "${command[@]}"
    ends 1 1 'the key is wrong'
    start_on 1 1 "${command[@]}"
    ends 0 0 'was turned away' 'rank 0 of 2: self ucx'
    ends 1 0 'TUTTI_KEY=.'
    if has_said 1 "$(cat .tutti-key)"; then false; fi
}

address=$(own_loopback):20000
run_tests
