#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "train/named/request.hpp"
#include "train/named/rounds.hpp"

namespace tutti::detail::named {

/// This member's unfinished requests. A request *waits* until it is matched.
class PendingRequests {
public:
    using ByName = std::map<std::string_view, std::unique_ptr<NamedRequest>>;

    bool contains(std::string_view name) const { return requests_.contains(name); }

    /// Notes a bad argument in the request if it writes what another uses, or reads what another writes.
    void add(std::unique_ptr<NamedRequest> request);

    /// The first of the waiting requests to be submitted, or null.
    const NamedRequest* oldest() const noexcept { return waiting_.empty() ? nullptr : &waiting_.front(); }
    std::vector<std::string_view> waiting_names() const;

    /// Of the waiting requests, or the end of time.
    Clock::time_point earliest_deadline() const noexcept;
    Clock::time_point earliest_warning() const noexcept;

    /// The waiting requests that a round needs to hear of: those outside its backlog, and those that are late.
    std::vector<RoundEntry> round_entries(Clock::time_point now);

    /// `request` is waiting.
    void put_off_warning(NamedRequest& request, Clock::time_point time) noexcept;

    void end_round(std::span<const RoundEntry> entries, const RoundResult& result) noexcept;

    /// Frees the names and buffers of matched requests, or of all, and hands the requests over.
    std::vector<std::unique_ptr<NamedRequest>> take(std::span<NamedRequest* const> matched);
    ByName take_all() noexcept;

private:
    template <TreeHook NamedRequest::* Hook, Clock::time_point NamedRequest::* Time>
    using ByTime = Tree<NamedRequest, Hook, MemberKey<NamedRequest, Clock::time_point, Time>>;

    void claim_buffers(NamedRequest& request);

    ByName requests_;
    RangeIndex read_;
    RangeIndex written_;

    // The waiting requests. The lists are in the order of submission.
    List<NamedRequest, &NamedRequest::in_waiting> waiting_;
    List<NamedRequest, &NamedRequest::outside_backlog> outside_backlog_;
    ByTime<&NamedRequest::by_deadline, &NamedRequest::deadline> by_deadline_;
    ByTime<&NamedRequest::by_warning, &NamedRequest::next_warning> by_warning_;
};

}  // namespace tutti::detail::named
