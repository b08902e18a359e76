#!/usr/bin/env bash
# Encrypted jobs, between hosts that are network namespaces with private addresses. WIRETAP is that program's path.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

wiretap=$(realpath "${WIRETAP:?}")

# Makes two hosts. All that passes between them goes through the wiretap.
use_tapped_hosts() {
    use_hosts 2
    in_switch ip tuntap add near mode tap || skip 'there are no tap devices'
    in_switch ip -batch - <<END
tuntap add far mode tap
link add detour up type bridge
link set host1eth0 master detour
link set near up master detour
link set far up master network0
END
    start wiretap in_switch "$wiretap" near far 'for members only'
    eventually has_said wiretap ready
}

# Usage: start_pair ACTION SETTING [SETTING_OF_RANK_1]
start_pair() {
    local rank settings=("$2" "${3:-$2}")
    for rank in 0 1; do
        start_on $rank $rank env TUTTI_RANK=$rank TUTTI_SIZE=2 TUTTI_COORDINATOR=host0:20000 TUTTI_KEY=secret \
            TUTTI_ENCRYPT="${settings[rank]}" "$rank_program" "$1"
    done
}

# Usage: alter_text SETTING
alter_text() {
    start_pair pass-text "$1"
    eventually has_said 0 'waits|error'
    eventually has_said 1 'waits|error'
    touch alter go
}

test_the_text_is_on_the_wire_by_default_between_private_addresses_but_not_with_the_setting_on() {
    use_tapped_hosts
    touch go
    start_pair pass-text on
    ends 0 0
    ends 1 0 'the text is intact'
    if has_said wiretap 'saw the text'; then false; fi

    start_pair pass-text auto
    ends 0 0
    ends 1 0 'the text is intact'
    has_said wiretap 'saw the text'
}

test_an_altered_frame_is_wrong_data_without_encryption() {
    use_tapped_hosts
    alter_text off
    ends 1 0 'the text has changed'
}

test_an_altered_encrypted_frame_is_an_error_that_names_the_cause() {
    use_tapped_hosts
    alter_text on
    ends 1 1 'error: .*an encrypted frame was altered on the network'
    ends 0 1 error
    if has_said 1 'the text'; then false; fi
}

test_ranks_that_disagree_on_the_setting_do_not_start() {
    use_hosts 2
    start_pair greet on auto
    # shellcheck disable=SC2016
    for rank in 0 1; do ends $rank 1 'the setting `encrypt` is true on rank 0 but auto on rank 1'; done
}

test_a_job_without_a_secret_is_told_to_get_one() {
    start job env -u TUTTI_KEY TUTTI_ENCRYPT=on "$tutti" run --virtual-hosts 1,1 "$rank_program"
    ends job 1 'must be encrypted.* the job has no secret.* TUTTI_KEY'
}

test_two_rails_and_ranks_that_join_again_are_encrypted() {
    use_hosts 2 2
    export TUTTI_INTERFACE=eth0,eth1 TUTTI_LOG_LEVEL=info
    start_pair rejoin on
    ends 1 0
    ends 0 0
    (($(grep -c 'data between hosts is encrypted' 0.log) == 6))
}

test_replacements_join_an_encrypted_job() {
    start job env TUTTI_KEY=secret TUTTI_ENCRYPT=on "$tutti" run --virtual-hosts 2,2 --min-ranks 3 --respawn 3 \
        "$rank_program" replace
    ends job 0 'rank 6 of 4: ucx ucx shm self'
}

test_the_doctor_says_whether_data_is_encrypted() {
    start on env TUTTI_KEY=secret TUTTI_ENCRYPT=on "$tutti" run --virtual-hosts 1,1 "$tutti" doctor
    eventually has_said on 'encryption +on, since the setting'
    eventually has_ended on
    start off "$tutti" run --virtual-hosts 1,1 "$tutti" doctor
    eventually has_said off 'encryption +off'
    eventually has_ended off
}

run_tests
