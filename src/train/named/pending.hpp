#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "train/named/request.hpp"
#include "train/named/rounds.hpp"

namespace tutti::detail::named {

/// This member's unfinished requests.
class PendingRequests {
public:
    bool contains(std::string_view name) const { return requests_.contains(name); }

    /// Notes a bad argument in the request if it writes what another uses, or reads what another writes.
    void add(std::unique_ptr<NamedRequest> request);

    /// Those that are not matched yet, in the order of submission.
    const std::vector<NamedRequest*>& waiting() const noexcept { return waiting_; }
    std::vector<std::string_view> waiting_names() const;

    /// Of the waiting requests, or the end of time.
    Clock::time_point earliest(Clock::time_point NamedRequest::* time) const;

    void mark_matched(std::span<const Match> matches);

    /// Frees the names and buffers of matched requests, or of all, and hands the requests over.
    std::vector<std::unique_ptr<NamedRequest>> take(std::span<NamedRequest* const> matched);
    std::vector<std::unique_ptr<NamedRequest>> take_all();

private:
    struct BuffersInUse {
        AddressRange read;
        AddressRange written;
        const NamedRequest* request = nullptr;
    };

    std::map<std::string_view, std::unique_ptr<NamedRequest>> requests_;
    std::vector<NamedRequest*> waiting_;
    std::vector<BuffersInUse> buffers_in_use_;
};

}  // namespace tutti::detail::named
