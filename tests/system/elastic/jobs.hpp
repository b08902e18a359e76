// Jobs of training ranks under `tutti run`.
#pragma once

#include <tutti/error.hpp>

#include <filesystem>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace tutti::test {

/// What a job has left. All but `output` are by the survivors' ranks.
struct JobResult {
    std::string output;
    std::vector<std::string> attempts;
    std::vector<std::string> states;
    std::vector<std::string> seen;

    /// Checks that the first `survivors` went through these attempts, and that each sample has counted once an epoch.
    void check_complete(int survivors, const std::string& expected_attempts) const;

    /// Checks that nobody finished, and that so many ranks got an error with this code and `part`.
    void check_failed(int ranks, Errc code, const std::string& part) const;
};

/// `placement` has the launcher's flags, and `script` the ranks'. The job must exit with 0.
JobResult run_training(const std::string& placement, const std::string& script);

/// Without any loss. Each job has so many ranks, ends at that step, and leaves a checkpoint for the next.
JobResult run_training_in_stages(std::initializer_list<std::pair<int, int>> stages, const std::string& script = {});

}  // namespace tutti::test
