#pragma once

#include <tutti/train/sampler.hpp>

#include <sys/types.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <optional>
#include <vector>

#include "train/common/agreement.hpp"

namespace tutti::train::detail {

/// Compares the members' options while the program goes on, so that making a sampler seldom blocks the loop's thread.
class SamplerAgreement {
public:
    /// Starts the comparison, on a duplicate of `set`.
    SamplerAgreement(const ProcessSet& set, const SamplerOptions& options);

    /// Blocks until the result is known, and throws unless the members agree. Any thread may call it, at any time.
    void expect();

private:
    void wait_for_members(const ProcessSet& duplicate);

    Agreement agreement_;
    pid_t process_;
    std::atomic<bool> is_agreed_ = false;

    std::mutex mutex_;
    std::optional<ProcessSet> duplicate_;  // until the result is known
    Future<std::vector<MemberReport>> reports_;
    std::exception_ptr error_;
};

}  // namespace tutti::train::detail
