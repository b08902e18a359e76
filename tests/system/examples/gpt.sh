#!/usr/bin/env bash
# examples/gpt, with a model that learns a short text in seconds.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

write_text() {
    local line
    for ((line = 0; line < 300; ++line)); do echo 'the quick brown fox jumps over the lazy dog'; done >text.txt
}

# Usage: train NAME LAUNCHER_FLAGS FLAG...
train() {
    local placement
    read -ra placement <<<"$2"
    start "$1" "$tutti" run "${placement[@]}" "$rank_program" --layers 1 --heads 1 --context 12 --batch 16 \
        --learning-rate 0.02 --steps 80 "${@:3}"
}

has_learnt() {
    ends "$1" 0 'step +80/80'
    awk '/^validation loss/ { loss = $3 } END { exit !(loss != "" && loss < 0.5) }' "$1.log"
}

test_it_learns_and_a_text_saved_on_windows_gives_the_same() {
    write_text
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' text.txt; } >windows.txt
    train clean '-n 1' --text text.txt
    train windows '-n 1' --text windows.txt
    has_learnt clean
    has_learnt windows
    has_said clean 'quick brown'
    diff <(sed -n '/^validation/,$p' clean.log) <(sed -n '/^validation/,$p' windows.log)
}

test_it_learns_with_shares_in_float16_and_resumes_without_shares() {
    write_text
    local flags=(--text text.txt --precision float16 --checkpoint saved)
    train sharded '-n 2' "${flags[@]}" --sharding gradients --accumulation 2 --checkpoint-every 30 --background --elastic
    has_learnt sharded
    train resumed '-n 1' "${flags[@]}"
    ends resumed 0 "$(grep '^validation loss' sharded.log | head -c 21)"
    has_said resumed 'resuming after step 80'
}

test_it_learns_with_an_outer_optimiser_in_4_bits_between_encrypting_hosts() {
    write_text
    export TUTTI_KEY=secret
    train outer '-n 2 --virtual-hosts 1,1' --text text.txt --strategy local-sgd --period 8 --outer 0.7,0.5 --fragments 2 \
        --delay 2 --compression int4 --encrypt
    has_learnt outer
}

test_a_text_that_cannot_be_used_is_refused_with_the_reason() {
    printf 'a\0b\0' >wide.txt
    echo short >short.txt
    train wide '-n 1' --text wide.txt
    train short '-n 1' --text short.txt
    train missing '-n 1' --text missing.txt
    ends wide 1 'UTF-16'
    ends short 1 'has 6 bytes of text'
    ends missing 1 'missing.txt.*does not exist'
}

run_tests
