#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trace/clock.hpp"
#include "trace/details.hpp"
#include "trace/format.hpp"

namespace tutti::detail {

/// Turns a rank's slices of time into events of a trace, and holds them until they are taken. Any thread may call it.
///
/// A viewer wants the slices of a track to nest, and a rank's need not. So each takes the first free track of its
/// group. The beginning is an event of its own, so that the trace of a job that hangs or crashes shows what was open.
class Recorder {
public:
    /// Stands for an open slice. 0 is one that was dropped.
    using Track = std::uint32_t;

    struct Slice {
        std::string_view group;
        std::string_view category;
        std::string_view name;
    };

    static constexpr std::size_t usual_capacity = 16 << 20;

    /// The trace's time is this host's plus `offset`. While `capacity` bytes wait, new slices are only counted.
    Recorder(TracedRank rank, std::string_view host, TraceTime offset, std::size_t capacity = usual_capacity);

    Track begin(const Slice& slice, const Details& details = {}, TraceTime time = trace_now());
    void end(Track track, const Details& details = {}, TraceTime time = trace_now()) noexcept;

    /// Shows that the open slices have lasted until now.
    void note_alive();

    void set_offset(TraceTime offset);

    /// Names the process and its tracks again, for a file that lacks the earlier events.
    void repeat_names();

    /// Ends the open slices, and records nothing more.
    void close();

    /// The oldest events, each after a comma, in a piece of moderate size. Empty if there are none.
    std::string take();

private:
    struct Group {
        std::set<Track> free;
        int size = 0;
    };

    struct TrackState {
        Group* group = nullptr;
        std::string title{};
        TraceTime last = 0;  // of its events, which a corrected offset must not reorder
    };

    void name_process();
    void name_track(Track track);
    Track free_track(std::string_view group_name);
    std::string start_event(char phase, Track track, TraceTime time);
    void finish_event(std::string event, const Details& details);
    void end_locked(Track track, const Details& details, TraceTime time);
    void report_drops();

    std::mutex mutex_;
    TracedRank rank_;
    std::string host_;
    TraceTime offset_;
    std::size_t capacity_;
    std::map<std::string, Group, std::less<>> groups_;
    std::vector<TrackState> tracks_{1};
    std::deque<std::string> pieces_;
    std::size_t held_ = 0;
    std::int64_t dropped_ = 0;
    bool is_closed_ = false;
};

}  // namespace tutti::detail
