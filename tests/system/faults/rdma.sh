#!/usr/bin/env bash
# Jobs over Soft-RoCE. These run only in the guest of scripts/test-rdma.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/jobs.sh"

large_block=600000 # words

packets() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts; }

# Usage: has_read RANK BYTES_IN_PLACE BYTES_THROUGH_A_BUFFER
has_read() { has_said job "rank $1: RDMA has read $2 bytes straight into their place, and $3 through a buffer"; }

test_a_large_send_goes_over_rdma_from_buffer_to_buffer() {
    local before bytes=$((16 << 20))
    before=$(packets)
    TUTTI_LOG_LEVEL=debug by_hand 1,1 "$rank_program" move-once send "$bytes"
    all_end 0 0 1
    has_read 1 "$bytes" 0
    (($(packets) - before >= bytes / 4096))
}

test_a_large_allreduce_in_place_passes_only_what_it_reduces_through_a_buffer() {
    local bytes=$((16 << 20))
    TUTTI_LOG_LEVEL=debug by_hand 1,1 "$rank_program" move-once allreduce "$bytes"
    all_end 0 0 1
    for rank in 0 1; do has_read "$rank" $((bytes / 2)) $((bytes / 2)); done
}

test_an_encrypted_send_goes_over_rdma_in_frames_and_is_not_read_in_place() {
    local before bytes=$((4 << 20))
    before=$(packets)
    TUTTI_ENCRYPT=1 TUTTI_KEY=secret TUTTI_LOG_LEVEL=debug by_hand 1,1 "$rank_program" move-once send "$bytes"
    all_end 0 0 1
    if has_said job 'RDMA has read'; then false; fi
    (($(packets) - before >= bytes / 4096))
}

test_every_kind_of_operation_goes_over_rdma() {
    local before
    before=$(packets)
    by_hand 2,2 "$rank_program" work
    succeeds_quietly
    (($(packets) - before >= 1000))
}

test_ports_that_pass_nothing_give_way_to_tcp() {
    SPLIT_FABRIC=1 by_hand 1,1 "$rank_program" work
    all_end 0 0 1
    has_said job 'got no answer from the next host over RDMA .* so the job uses TCP.*rxe'
}

test_large_reads_are_given_up_at_a_time_out() {
    launch 1,1 "$rank_program" give-up-buffers time-out "$large_block"
    ends job 0
}

test_large_reads_are_given_up_at_an_abort() {
    launch 1,1 "$rank_program" give-up-buffers abort "$large_block"
    ends job 0
}

run_tests
