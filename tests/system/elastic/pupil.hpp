// A rank that trains a small model in an elastic loop, and comes to harm where its script says.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace tutti::test {

inline constexpr int pupil_samples = 28;
inline constexpr int pupil_epochs = 3;

/// There are 12 steps, with a commit after every 4th. These words of the script change the run:
///
///     local-sgd, sharded, compressed   The strategy.
///     halves, own, device              The weights are shared by every second rank; each rank has state of its own;
///                                      the weights are on the GPU.
///     tensors                          There is no trainer, but a `Checkpoint` with a shard.
///     save-N, stop-N                   It saves after step N; it ends there.
///     join-RANK                        The world rank has no data after step 2.
///     rename                           With `tensors`, one has another name after the first call of the body.
///     await-N                          The commit of step N is repeated until it has admitted a replacement.
///     DEED-RANK-POINT                  The world rank does that deed there, once: see `Pupil::reach`.
///
/// Each rank that ends well writes three files in `folder`, whose names end in its last rank: "stints" has the size of
/// the set and the step for each `restore`, "state" its bytes, and "seen" how often each sample has counted.
int run_pupil(const std::filesystem::path& folder, std::set<std::string> script);

}  // namespace tutti::test
