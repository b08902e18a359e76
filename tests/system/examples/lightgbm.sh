#!/usr/bin/env bash
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../../support/harness.sh"

# Usage: train RANKS HOSTS PARAMETER...
#
# The ranks have different samples, so only communication can give them one model. Guessing is right half of the time.
train() {
    start job "$tutti" run -n "$1" --virtual-hosts "$2" "$rank_program" "${@:3}"
    ends job 0
    [[ $(grep -cE '^rank [0-9]+ has the model [0-9a-f]{16}, .* is 0\.9' job.log) == "$1" ]]
    [[ $(grep '^rank' job.log | cut -d ' ' -f 6 | sort -u | wc -l) == 1 ]]
}

test_two_ranks_learn_the_same_model() { train 2 2; }
test_three_ranks_on_two_hosts_learn_the_same_model() { train 3 2,1 num_leaves=15; }
test_quantised_gradients_give_all_ranks_the_same_model() { train 3 3 use_quantized_grad=true num_leaves=15; }

# This makes a split so large that LightGBM reduces it in place, with a function that is no sum.
test_an_input_that_is_also_the_output_does_no_harm() { train 2 1,1 max_cat_threshold=1000 num_leaves=15; }

run_tests
