#include "actors/diagnostics/peer_statuses.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr RunTime answer_limit{500};

std::span<const int> first_few(std::span<const int> ranks) {
    return ranks.first(std::min<std::size_t>(ranks.size(), 8));
}

}  // namespace

void PeerStatuses::request(std::span<const int> ranks, RunTime now, RunTime period) {
    for (const int rank : first_few(ranks)) {
        const auto [position, is_new] = entries_.try_emplace(rank);
        Entry& entry = position->second;
        // An unanswered question is repeated too, since it may have been lost with a coordinator.
        if (!is_new && now - entry.asked < (entry.unanswered_since ? inquiry_period : period)) continue;
        entry.asked = now;
        if (!entry.unanswered_since) entry.unanswered_since = now;
        requested_.push_back(rank);
    }
}

std::optional<StatusQuery> PeerStatuses::take_query() {
    if (requested_.empty()) return std::nullopt;
    return StatusQuery{std::exchange(requested_, {})};
}

void PeerStatuses::on_status(const PeerStatus& status, RunTime now) {
    Entry& entry = entries_[status.rank];
    entry = {.asked = entry.asked, .answered = now, .text = status.text, .dropped = status.dropped};
}

bool PeerStatuses::is_silent(int rank, RunTime now) const {
    const auto found = entries_.find(rank);
    return found != entries_.end() && now - found->second.unanswered_since.value_or(now) >= answer_limit;
}

bool PeerStatuses::has_dropped(int rank, SetId set) const {
    const auto found = entries_.find(rank);
    return found != entries_.end() && std::ranges::count(found->second.dropped, set) > 0;
}

/// Empty if nothing recent is known.
std::string PeerStatuses::text_of(int rank, RunTime now) const {
    const auto found = entries_.find(rank);
    if (found == entries_.end()) return {};
    const Entry& entry = found->second;
    if (is_silent(rank, now)) return "not answering";
    return now - entry.answered <= 3 * inquiry_period ? entry.text : "";
}

std::string PeerStatuses::describe(std::span<const int> ranks, RunTime now) const {
    std::vector<std::pair<std::string, std::vector<int>>> groups;
    for (const int rank : first_few(ranks)) {
        const std::string text = text_of(rank, now);
        if (text.empty()) continue;
        const auto group = std::ranges::find(groups, text, [](const auto& known) { return known.first; });
        (group != groups.end() ? *group : groups.emplace_back(text, std::vector<int>())).second.push_back(rank);
    }
    std::string description = ranks_text(ranks);
    for (const auto& [text, group] : groups) {
        const char* const verb = group.size() == 1 ? "is" : "are";
        description += group.size() == ranks.size() ? fmt::format(", which {} {}", verb, text)
                                                    : fmt::format("; {} {} {}", ranks_text(group), verb, text);
    }
    return description;
}

}  // namespace tutti::detail
