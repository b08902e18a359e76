// A rank that trains a small model in an elastic loop, and fails where its script says.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace tutti::test {

inline constexpr int training_samples = 28;
inline constexpr int training_epochs = 3;

/// There are 12 steps, with a commit after every 4th. These words of the script change the run:
///
///     local-sgd, sharded, compressed   The strategy.
///     outer                            Local SGD with an outer optimiser and a delay.
///     halves, own, device              The weights are shared by every second rank; each rank has state of its own;
///                                      the weights are on the GPU.
///     shares                           The trainer has mixed precision and sharding.
///     tensors                          There is no trainer, but a `Checkpoint` with a shard.
///     own-rows, feedback               With `tensors`: the rows are each rank's own; each rank counts its steps in a
///                                      tensor of the trainer's, which ends its state.
///     background, unsavable            With `tensors`, saves run in the background; they fail.
///     save-N, stop-N                   It saves after step N; it ends there.
///     join-RANK                        The world rank has no data after step 2.
///     rename                           With `tensors`, one has another name after the first call of the body.
///     await-N                          The commit of step N is repeated until it has admitted a replacement.
///     ACTION-RANK-POINT                  The world rank takes that action there, once: see `TrainingRank::reach`.
///
/// Each rank that ends well writes three files in `folder`, whose names end in its last rank: "attempts" has the size
/// of the set and the step for each `restore`, "state" its bytes, and "seen" how often each sample has counted.
int run_training_rank(const std::filesystem::path& folder, std::set<std::string> script);

}  // namespace tutti::test
