#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <string>

#include "trace/format.hpp"

namespace tutti::detail::summary {

/// A beginning and its end. Times are in seconds.
struct Slice {
    TracedRank process{};
    std::string category{};
    std::string name{};
    double begin = 0;
    std::optional<double> end{};
    double until = 0;  ///< Its end, or else the last that is known of its process.
    std::string error{};

    // Of an operation.
    std::string set{};  ///< "0-3"
    std::string set_id{};
    std::string place{};
    double bytes = 0;
    int members = 0;          ///< Of a collective's set.
    std::int64_t number = 0;  ///< Of a collective, or a message's tag.
    int to = -1;
    int from = -1;
};

/// What a trace says of itself.
struct Notices {
    double dropped = 0;
    bool is_full = false;
    bool is_cut_off = false;
};

class SliceSink {
public:
    virtual void on_process(TracedRank process) = 0;

    /// Those of a track come in order. Those that never end come last.
    virtual void on_slice(const Slice& slice) = 0;

protected:
    ~SliceSink() = default;
};

/// Holds only the open slices in memory. Throws `Errc::invalid_argument`, with a text that follows the file's name.
Notices read_trace(std::istream& file, SliceSink& sink);

}  // namespace tutti::detail::summary
