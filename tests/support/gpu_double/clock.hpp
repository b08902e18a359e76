// Vector clocks over streams. They say what work must wait for, and what it is known to come after.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace tutti::gpu_double {

/// Counts of one stream's work. It outlives the stream for as long as a clock refers to it.
struct Progress {
    std::uint64_t done = 0;
    std::uint64_t observed = 0;  ///< What the host has been told is done. All that it queues later comes after that.
};

/// The end of a stream's `count`th piece of work.
struct Moment {
    std::shared_ptr<Progress> stream;
    std::uint64_t count = 0;

    bool reached() const { return stream->done >= count; }
    bool observed() const { return stream->observed >= count; }
    bool operator==(const Moment&) const = default;
};

class Clock {
public:
    void merge(const Moment& moment) {
        std::erase_if(moments_, [](const Moment& known) { return known.observed(); });
        if (covers(moment)) return;
        std::erase_if(moments_, [&](const Moment& known) { return known.stream == moment.stream; });
        moments_.push_back(moment);
    }

    void merge(const Clock& other) {
        if (&other == this) return;
        for (const Moment& moment : other.moments_) merge(moment);
    }

    /// Whether `moment` comes first however fast each stream runs.
    bool covers(const Moment& moment) const {
        return moment.observed() || std::ranges::any_of(moments_, [&](const Moment& known) {
                   return known.stream == moment.stream && known.count >= moment.count;
               });
    }

    bool reached() const { return std::ranges::all_of(moments_, &Moment::reached); }

    /// The host learns that the clock has been reached.
    void observe() const {
        for (const Moment& moment : moments_) moment.stream->observed = std::max(moment.stream->observed, moment.count);
    }

private:
    std::vector<Moment> moments_;
};

}  // namespace tutti::gpu_double
