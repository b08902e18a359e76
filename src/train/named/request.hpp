#pragma once

#include <tutti/buffer.hpp>
#include <tutti/process_set.hpp>
#include <tutti/promise.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/deadline.hpp"
#include "base/list.hpp"
#include "base/range_index.hpp"
#include "base/tree.hpp"
#include "train/named/submission.hpp"

namespace tutti::detail::named {

using Clock = RunClock;

/// It does not overflow.
inline Clock::time_point after(Clock::time_point start, std::chrono::milliseconds duration) noexcept {
    return start + std::min(duration, longest_timeout);
}

/// An operation that this member has submitted.
struct NamedRequest {
    struct BufferUse : RangeIndex::Entry {
        const NamedRequest* request = nullptr;
    };

    /// `set` gives the default deadlines. A bad argument is noted in the submission.
    NamedRequest(std::string_view name, Call call, const ConstBuffer& in, const Buffer& out, const ProcessSet& set,
                 tutti::Promise made);

    /// The program's call, which the sets' messages name in place of tutti's own.
    Where where() const noexcept { return Where(submission.place); }

    Submission submission;
    ConstBuffer input;
    Buffer output;
    std::vector<std::size_t> splits;
    Sink* sink = nullptr;  ///< Takes the place of `output` in a ragged operation.
    tutti::Promise promise;

    Clock::time_point since = Clock::now();
    Clock::time_point deadline;
    Clock::time_point next_warning;

    // For `PendingRequests` alone.
    BufferUse read;
    BufferUse written;
    ListHook in_waiting;
    ListHook outside_backlog;
    TreeHook by_deadline;
    TreeHook by_warning;
};

}  // namespace tutti::detail::named
