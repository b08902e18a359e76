#pragma once

#include <optional>

#include "trace/recorder.hpp"

namespace tutti::detail {

/// Records the stretches in which the program waits for operations, and none of them can move.
class WaitTrace {
public:
    /// After each step of the engine, which began at `time`.
    void note(Recorder& recorder, TraceTime time, bool is_stuck) {
        constexpr TraceTime shortest = 20'000;
        if (is_stuck && !since_) since_ = time;
        if (since_ && !track_ && time - *since_ >= shortest)
            track_ = recorder.begin({"waiting", trace_category::wait, "waiting for others"}, {}, *since_);
        if (is_stuck) return;
        if (track_) recorder.end(*track_, {}, time);
        since_.reset();
        track_.reset();
    }

private:
    std::optional<TraceTime> since_;
    std::optional<Recorder::Track> track_;
};

}  // namespace tutti::detail
