#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "train/named/agreement.hpp"
#include "train/named/request.hpp"

namespace tutti::detail::named {

/// This member's unfinished requests.
class Pending {
public:
    bool contains(std::string_view name) const { return requests_.contains(name); }

    /// Gives the request a fault if it writes what another uses, or reads what another writes.
    void add(std::unique_ptr<Request> request);

    /// Those that are not matched yet, in the order of submission.
    const std::vector<Request*>& waiting() const noexcept { return waiting_; }
    std::vector<std::string_view> waiting_names() const;

    /// Of the waiting requests, or the end of time.
    Clock::time_point earliest(Clock::time_point Request::* time) const;

    void mark_matched(std::span<const Match> matches);

    /// Frees the names and buffers of matched requests, or of all, and hands the requests over.
    std::vector<std::unique_ptr<Request>> take(std::span<Request* const> matched);
    std::vector<std::unique_ptr<Request>> take_all();

private:
    struct Loan {
        Stretch read;
        Stretch written;
        const Request* request = nullptr;
    };

    std::map<std::string_view, std::unique_ptr<Request>> requests_;
    std::vector<Request*> waiting_;
    std::vector<Loan> loans_;
};

}  // namespace tutti::detail::named
