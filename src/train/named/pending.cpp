#include "train/named/pending.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail::named {

namespace {

AddressRange range_of(const ConstBuffer& buffer) noexcept {
    return AddressRange::of(buffer.data(), buffer.count() * buffer.element_size());
}

void stop_waiting(NamedRequest& request) noexcept {
    request.in_waiting.unlink();
    request.outside_backlog.unlink();
    request.by_deadline.unlink();
    request.by_warning.unlink();
}

/// Afterwards it may be destroyed without the negotiator's mutex.
void unlink_request(NamedRequest& request) noexcept {
    stop_waiting(request);
    request.read.unlink();
    request.written.unlink();
}

}  // namespace

void PendingRequests::add(std::unique_ptr<NamedRequest> request) {
    NamedRequest& added = *request;
    if (added.submission.bad_argument.empty()) claim_buffers(added);
    requests_.emplace(added.submission.name, std::move(request));
    waiting_.push_back(added);
    outside_backlog_.push_back(added);
    by_deadline_.insert(added);
    by_warning_.insert(added);
}

void PendingRequests::claim_buffers(NamedRequest& request) {
    const AddressRange read = range_of(request.input);
    const AddressRange written = range_of(request.output);
    const RangeIndex::Entry* conflict = written_.find_overlap(written);
    if (conflict == nullptr) conflict = read_.find_overlap(written);
    if (conflict == nullptr) conflict = written_.find_overlap(read);
    if (conflict != nullptr) {
        const NamedRequest& other = *static_cast<const NamedRequest::BufferUse*>(conflict)->request;
        request.submission.bad_argument = fmt::format("passed a buffer that overlaps one of {}, which is still pending",
                                                      quote(other.submission.name));
        return;
    }
    request.read.range = read;
    request.written.range = written;
    request.read.request = request.written.request = &request;
    read_.add(request.read);
    written_.add(request.written);
}

std::vector<std::string_view> PendingRequests::waiting_names() const {
    std::vector<std::string_view> names;
    for (const NamedRequest& request : waiting_) names.emplace_back(request.submission.name);
    return names;
}

Clock::time_point PendingRequests::earliest_deadline() const noexcept {
    return by_deadline_.empty() ? Clock::time_point::max() : by_deadline_.begin()->deadline;
}

Clock::time_point PendingRequests::earliest_warning() const noexcept {
    return by_warning_.empty() ? Clock::time_point::max() : by_warning_.begin()->next_warning;
}

std::vector<RoundEntry> PendingRequests::round_entries(Clock::time_point now) {
    std::vector<RoundEntry> entries;
    const auto add_entry = [&](NamedRequest& request) {
        RoundEntry& entry = entries.emplace_back(RoundEntry{&request});
        if (now >= request.next_warning) entry.lateness = Lateness::stalled;
        if (now >= request.deadline) entry.lateness = Lateness::expired;
    };
    for (NamedRequest& request : outside_backlog_) add_entry(request);
    for (auto late = by_warning_.begin(); late != by_warning_.end() && now >= late->next_warning; ++late) {
        if (!late->outside_backlog.is_linked()) add_entry(*late);
    }
    for (auto late = by_deadline_.begin(); late != by_deadline_.end() && now >= late->deadline; ++late) {
        if (!late->outside_backlog.is_linked() && now < late->next_warning) add_entry(*late);
    }
    return entries;
}

void PendingRequests::put_off_warning(NamedRequest& request, Clock::time_point time) noexcept {
    request.by_warning.unlink();
    request.next_warning = time;
    by_warning_.insert(request);
}

void PendingRequests::end_round(std::span<const RoundEntry> entries, const RoundResult& result) noexcept {
    for (const Match& match : result.matches) stop_waiting(*match.request);
    if (!result.keeps_unmatched) return;
    for (const RoundEntry& entry : entries) entry.request->outside_backlog.unlink();
}

std::vector<std::unique_ptr<NamedRequest>> PendingRequests::take(std::span<NamedRequest* const> matched) {
    std::vector<std::unique_ptr<NamedRequest>> taken;
    taken.reserve(matched.size());
    for (NamedRequest* request : matched) {
        unlink_request(*request);
        taken.push_back(std::move(requests_.extract(request->submission.name).mapped()));
    }
    return taken;
}

PendingRequests::ByName PendingRequests::take_all() noexcept {
    for (auto& [name, request] : requests_) unlink_request(*request);
    return std::exchange(requests_, {});
}

}  // namespace tutti::detail::named
