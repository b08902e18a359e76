#!/usr/bin/env bash
# examples/train, started with plain variables.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

test_elastic_training_reaches_its_accuracy_after_rank_0_and_then_rank_1_are_killed() {
    [[ -d /usr/share/datasets/fashion-mnist ]] || skip "it needs Fashion-MNIST"
    local rank epoch
    for rank in 0 1 2 3; do
        start $rank env TUTTI_RANK=$rank TUTTI_SIZE=4 TUTTI_COORDINATOR="@$PWD" "$rank_program" --elastic --epochs 3
    done
    # The first member reports each epoch.
    for rank in 0 1; do
        eventually has_said $rank '^epoch'
        kill -KILL "${processes[$rank]}"
        ends $rank 137
    done
    for epoch in 2 3; do eventually has_said 2 "^epoch +$epoch"; done
    ends 2 0 'training goes on with ranks 2-3 from the commit of step [1-9]' 'test accuracy 0\.(8[6-9]|9)'
    ends 3 0
    has_said 1 'training goes on with ranks 1-3 from the commit of step [1-9]'
}

run_tests
