#include "train/common/agreement.hpp"

#include <algorithm>
#include <optional>

#include "base/mix.hpp"
#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

/// The first name to which members give different values.
struct ValueDifference {
    std::string_view name;
    std::vector<std::pair<int, std::string_view>> values;  ///< By rank: the first value, and all that differ from it.
};

std::optional<ValueDifference> find_difference(std::span<const MemberReport> reports) {
    std::map<std::string_view, std::pair<int, std::string_view>> first_values;
    std::optional<ValueDifference> difference;
    for (int rank = 0; rank < std::ssize(reports); ++rank) {
        for (const auto& [name, value] : reports[rank].values) {
            const auto& first = first_values.try_emplace(name, rank, value).first->second;
            if (value == first.second) continue;
            if (!difference) difference = {name, {first}};
            if (difference->name == name) difference->values.emplace_back(rank, value);
        }
    }
    return difference;
}

std::uint64_t hash_of_values(const NamedValues& values) noexcept {
    using tutti::detail::mix;
    const std::hash<std::string> hash;
    std::uint64_t digest = 0;
    for (const auto& [name, value] : values) digest = mix(mix(digest, hash(name)), hash(value));
    return digest;
}

}  // namespace

Task<> Agreement::require_equal(const KeyedValues& lists, std::function<void()> on_difference) const {
    MemberReport hashes;
    MemberReport whole;
    for (const auto& [key, values] : lists) {
        hashes.values.emplace_back(fmt::to_string(key), fmt::to_string(hash_of_values(values)));
        whole.values.insert(whole.values.end(), values.begin(), values.end());
    }
    const std::vector<MemberReport> all_hashes = co_await set.allgather_value(hashes, {.name = label});
    if (!find_difference(all_hashes)) co_return;
    if (on_difference) on_difference();
    co_await require(whole);
}

void Agreement::check(std::span<const MemberReport> reports) const {
    std::vector<int> blamed;
    for (int rank = 0; rank < std::ssize(reports); ++rank) {
        if (!reports[rank].problem.empty()) blamed.push_back(rank);
    }
    if (!blamed.empty()) {
        const MemberReport& first = reports[blamed.front()];
        fail(first.code, fmt::format("rank {} {}", world_rank(blamed.front()), first.problem), blamed);
    }
    const std::optional<ValueDifference> difference = find_difference(reports);
    if (!difference) return;
    const auto& [name, values] = *difference;
    for (const auto& [rank, value] : values) blamed.push_back(rank);
    fail(Errc::mismatch,
         fmt::format("{} is {} on rank {} but {} on rank {}{}{}", name, values[0].second, world_rank(blamed[0]),
                     values[1].second, world_rank(blamed[1]), advice.empty() ? "" : "; ", advice),
         blamed);
}

void Agreement::fail(Errc code, std::string_view reason, std::vector<int> ranks) const {
    for (int& rank : ranks) rank = world_rank(rank);
    std::ranges::sort(ranks);
    ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
    throw Error(code, fmt::format("{}: {}", title, reason), std::move(ranks));
}

}  // namespace tutti::train::detail
