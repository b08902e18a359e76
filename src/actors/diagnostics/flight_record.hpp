// A rank's last operations, in words. It is made from the histories that the sets keep anyway, so a call pays for it
// only with an ordinal.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "collectives/operations/history.hpp"

namespace tutti::detail {

class FlightRecord {
public:
    /// The arguments outlive this.
    void add(const History& collectives, const History& messages, std::span<const int> members);
    void mark_unfinished(std::uint64_t ordinal) { unfinished_.insert(ordinal); }

    /// One line for each run of like operations, the oldest first.
    std::vector<std::string> lines();

private:
    struct Entry {
        const Signature* signature;
        std::int64_t number;
        std::span<const int> members;

        std::uint64_t ordinal() const noexcept { return signature->ordinal; }
        std::string title() const { return signature->title(number, members); }
    };

    std::string_view state_of(const Entry& entry) const;

    std::vector<Entry> entries_;
    std::set<std::uint64_t> unfinished_;
};

}  // namespace tutti::detail
