#include "trace/recorder.hpp"

#include <fmt/compile.h>

#include <iterator>
#include <utility>

#include "base/out_of_memory.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t piece_bytes = 128 << 10;
constexpr std::size_t most_groups = 1024;
constexpr std::int64_t tracks_per_rank = 10'000;  // some viewers want no two processes to share a thread's number

}  // namespace

Recorder::Recorder(TracedRank rank, std::string_view host, TraceTime offset, std::size_t capacity)
    : rank_(rank), host_(host), offset_(offset), capacity_(capacity) {
    name_process();
}

void Recorder::name_process() {
    const std::string run = rank_.run > 0 ? fmt::format(", run {}", rank_.run + 1) : "";
    finish_event(start_event('M', 0, 0) + R"(,"name":"process_name")",
                 Details().add("name", fmt::format("rank {} ({}{})", rank_.rank, host_, run)));
    finish_event(start_event('M', 0, 0) + R"(,"name":"process_sort_index")", Details().add("sort_index", rank_.pid()));
}

void Recorder::name_track(Track track) {
    finish_event(start_event('M', track, 0) + R"(,"name":"thread_name")", Details().add("name", tracks_[track].title));
}

void Recorder::repeat_names() {
    const std::scoped_lock hold(mutex_);
    name_process();
    for (Track track = 1; track < tracks_.size(); ++track) name_track(track);
}

Recorder::Track Recorder::begin(const Slice& slice, const Details& details, TraceTime time) {
    const std::scoped_lock hold(mutex_);
    if (is_closed_) return 0;
    const Track track = held_ < capacity_ ? free_track(slice.group) : 0;
    if (track == 0) {
        ++dropped_;
        return 0;
    }
    std::string event = start_event('B', track, time);
    event.append(R"(,"cat":")").append(slice.category).append(R"(","name":)");
    append_json_string(event, slice.name);
    finish_event(std::move(event), details);
    return track;
}

void Recorder::end(Track track, const Details& details, TraceTime time) noexcept {
    if (track == 0) return;
    const std::scoped_lock hold(mutex_);
    if (!is_closed_ && !if_memory_allows([&] { end_locked(track, details, time); })) ++dropped_;
}

/// An end may exceed the capacity, but only once for each track.
void Recorder::end_locked(Track track, const Details& details, TraceTime time) {
    finish_event(start_event('E', track, time), details);
    tracks_[track].group->free.insert(track);
}

void Recorder::note_alive() {
    const std::scoped_lock hold(mutex_);
    if (is_closed_ || held_ >= capacity_) return;
    const TraceTime microseconds = (trace_now() + offset_) / 1000;
    finish_event(start_event('M', 0, 0) + fmt::format(R"(,"ts":{},"name":"{}")", microseconds, trace_notice::alive),
                 {});
}

void Recorder::set_offset(TraceTime offset) {
    const std::scoped_lock hold(mutex_);
    offset_ = offset;
}

void Recorder::close() {
    const std::scoped_lock hold(mutex_);
    is_closed_ = true;
    for (Track track = 1; track < tracks_.size(); ++track) {
        if (!tracks_[track].group->free.contains(track)) end_locked(track, {}, trace_now());
    }
}

std::string Recorder::take() {
    const std::scoped_lock hold(mutex_);
    if (dropped_ > 0 && held_ < capacity_) report_drops();
    if (pieces_.empty()) return {};
    std::string piece = std::move(pieces_.front());
    pieces_.pop_front();
    held_ -= piece.size();
    return piece;
}

void Recorder::report_drops() {
    finish_event(start_event('i', 0, trace_now()) + fmt::format(R"(,"s":"p","name":"{}")", trace_notice::dropped),
                 Details().add("count", std::exchange(dropped_, 0)));
}

Recorder::Track Recorder::free_track(std::string_view group_name) {
    auto found = groups_.find(group_name);
    if (found == groups_.end())
        found = groups_.try_emplace(std::string(groups_.size() < most_groups ? group_name : "others")).first;
    auto& [name, group] = *found;
    if (!group.free.empty()) return group.free.extract(group.free.begin()).value();
    if (std::ssize(tracks_) == tracks_per_rank) return 0;

    const auto track = static_cast<Track>(tracks_.size());
    tracks_.push_back({.group = &group, .title = ++group.size == 1 ? name : fmt::format("{} ({})", name, group.size)});
    name_track(track);
    return track;
}

std::string Recorder::start_event(char phase, Track track, TraceTime time) {
    std::string event;
    event.reserve(256);
    fmt::format_to(std::back_inserter(event),
                   FMT_COMPILE(",\n"
                               R"({{"ph":"{}","pid":{},"tid":{})"),
                   phase, rank_.pid(), (rank_.rank + 1) * tracks_per_rank + track);
    if (phase == 'M') return event;
    const TraceTime shown = tracks_[track].last = std::max(tracks_[track].last, time + offset_);
    fmt::format_to(std::back_inserter(event), FMT_COMPILE(R"(,"ts":{}.{:03})"), shown / 1000, shown % 1000);
    return event;
}

void Recorder::finish_event(std::string event, const Details& details) {
    if (!details.json().empty()) event.append(R"(,"args":{)").append(details.json()).append(1, '}');
    event += '}';
    if (pieces_.empty() || pieces_.back().size() + event.size() > piece_bytes) pieces_.emplace_back();
    pieces_.back() += event;
    held_ += event.size();
}

}  // namespace tutti::detail
