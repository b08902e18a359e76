#include "control/coordinator/named_ranks.hpp"

#include <algorithm>
#include <ranges>

namespace tutti::detail {

namespace {

struct RankCheck {
    bool operator()(int rank) const { return rank >= 0 && rank < ranks; }
    bool operator()(const std::pair<int, std::uint64_t>& arrival) const { return (*this)(arrival.first); }
    bool operator()(const std::ranges::range auto& parts) const { return std::ranges::all_of(parts, *this); }

    bool operator()(const StateReport& report) const {
        return all(report.committed, report.accepted, report.replacements, report.outcomes);
    }

    bool operator()(const auto& content) const {
        bool is_valid = true;
        if constexpr (requires { content.rank; }) is_valid &= all(content.rank);
        if constexpr (requires { content.peer; }) is_valid &= all(content.peer);
        if constexpr (requires { content.ranks; }) is_valid &= all(content.ranks);
        if constexpr (requires { content.members; }) is_valid &= all(content.members);
        if constexpr (requires { content.fault; }) is_valid &= all(content.fault);
        if constexpr (requires { content.record; }) is_valid &= all(content.record);
        if constexpr (requires { content.sets; }) is_valid &= all(content.sets);
        if constexpr (requires { content.arrivals; }) is_valid &= all(content.arrivals);
        return is_valid;
    }

    bool all(const auto&... parts) const { return ((*this)(parts) && ...); }

    int ranks;
};

}  // namespace

bool names_only_ranks_below(int ranks, const Message& message) { return std::visit(RankCheck{ranks}, message); }

}  // namespace tutti::detail
