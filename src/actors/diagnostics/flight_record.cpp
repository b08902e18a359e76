#include "actors/diagnostics/flight_record.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::detail {

void FlightRecord::add(const History& collectives, const History& messages, std::span<const int> members) {
    for (std::uint64_t at = collectives.begin(); at < collectives.end(); ++at)
        entries_.push_back({&collectives[at], static_cast<std::int64_t>(at), members});
    for (std::uint64_t at = messages.begin(); at < messages.end(); ++at)
        entries_.push_back({&messages[at], messages[at].number, members});
}

std::string_view FlightRecord::state_of(const Entry& entry) const {
    if (unfinished_.contains(entry.ordinal())) return "unfinished";
    return entry.signature->has_failed ? "failed" : "finished";
}

std::vector<std::string> FlightRecord::lines() {
    constexpr std::size_t most_entries = 256;
    std::ranges::sort(entries_, {}, &Entry::ordinal);
    std::vector<std::string> lines;
    for (std::span rest = std::span(entries_).last(std::min(entries_.size(), most_entries)); !rest.empty();) {
        const Entry& first = rest.front();
        const auto run = std::ranges::find_if_not(rest,
                                                  [&](const Entry& entry) {
                                                      return entry.members.data() == first.members.data() &&
                                                             state_of(entry) == state_of(first) &&
                                                             first.signature->is_repeated_by(*entry.signature);
                                                  }) -
                         rest.begin();
        std::string& line = lines.emplace_back(rest[run - 1].title());
        if (const std::string size = first.signature->size_text(); !size.empty()) line += ", " + size;
        line += fmt::format(": {}", state_of(first));
        if (run > 1) line += fmt::format(", like the {} before it", run - 1);
        rest = rest.subspan(run);
    }
    return lines;
}

}  // namespace tutti::detail
