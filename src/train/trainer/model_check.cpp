#include "train/trainer/model_check.hpp"

#include <algorithm>

#include "base/mix.hpp"
#include "train/trainer/refusal.hpp"

namespace tutti::train::detail {

namespace {

/// What may differ between members.
struct MemberStorage {
    std::uint64_t sharers = 0;  ///< A digest.
    bool is_allocated = false;
    bool on_device = false;
    std::array<char, 6> padding{};
};

using tutti::detail::mix;

std::string describe_parameter(const ParameterEntry& entry) {
    if (entry.shard_of != nullptr) {
        return fmt::format("a shard of float32[{}x{}]", (*entry.shard_of)->options().classes,
                           (*entry.shard_of)->row_length());
    }
    const std::size_t count = entry.value.count();
    const auto extents = entry.value.shape().extents();
    std::string text = fmt::format("{}[{}]", name_of(entry.value.type()),
                                   fmt::join(extents.empty() ? std::span(&count, 1) : extents, "x"));
    if (entry.sparse) text += ", sparse";
    if (entry.is_local) text += ", local";
    if (!entry.group.empty()) text += ", in group " + quote(entry.group);
    return text;
}

AgreedFields all_terms(const Strategy& strategy, const Registry& registry) {
    AgreedFields terms = terms_of(strategy);
    std::vector<std::string> states;
    for (const ParameterEntry& entry : registry.entries()) {
        terms.emplace_back(fmt::format("parameter {}", entry.index), quote(entry.name));
        terms.emplace_back("parameter " + quote(entry.name), describe_parameter(entry));
        for (const auto& [name, buffer] : entry.states) states.push_back(quote(name));
    }
    terms.emplace_back(fmt::format("parameter {}", registry.entries().size()), "missing");
    for (const Registry::State& state : registry.states())
        states.push_back(quote(state.name) + (state.is_own ? ", each member's own" : ""));
    states.emplace_back("missing");
    for (std::size_t index = 0; index < states.size(); ++index)
        terms.emplace_back(fmt::format("state {}", index), states[index]);
    return terms;
}

/// Throws the first member's `problem` that is not empty, on all.
Task<> raise_any(ProcessSet set, std::string problem) {
    const std::vector<std::string> problems = co_await set.allgather_value(problem);
    std::vector<int> blamed;
    for (int rank = 0; rank < set.size(); ++rank) {
        if (!problems[rank].empty()) blamed.push_back(set.members()[rank]);
    }
    if (!blamed.empty())
        throw Error(Errc::mismatch, "training cannot start: " + problems[set.rank_of(blamed.front())], blamed);
}

MemberStorage storage_of(const ParameterEntry& entry) noexcept {
    MemberStorage holding{.is_allocated = !entry.gradient,
                          .on_device = entry.gradient.value_or(entry.value).on_device()};
    for (const int rank : entry.sharers) holding.sharers = mix(holding.sharers, rank + 1);
    return holding;
}

}  // namespace

Task<ModelFacts> check_models(ProcessSet set, const Strategy& strategy, const Registry& registry) {
    const std::deque<ParameterEntry>& entries = registry.entries();
    const auto world_rank = [&](int rank) { return set.members()[rank]; };
    const AgreedFields own = all_terms(strategy, registry);
    const AgreedFields first = co_await set.broadcast_value(own);
    std::string problem;
    if (const auto [mine, theirs] = std::ranges::mismatch(own, first); mine != own.end() && theirs != first.end()) {
        problem = fmt::format("{} is {} on rank {} but {} on rank {}", mine->first, theirs->second, world_rank(0),
                              mine->second, world_rank(set.rank()));
    }
    co_await raise_any(set, problem);

    std::vector<MemberStorage> mine;
    std::ranges::transform(entries, std::back_inserter(mine), storage_of);
    std::vector<MemberStorage> all(mine.size() * set.members().size());
    co_await set.allgather(mine, all);

    ModelFacts facts;
    for (const ParameterEntry& entry : entries) {
        GradientStorage& storage = facts.storage.emplace_back();
        facts.is_uniform &= std::ssize(entry.sharers) == set.size();
        facts.has_subsets |= std::ssize(entry.sharers) != set.size() && !entry.is_local;
        for (const int rank : entry.sharers) {
            const MemberStorage& theirs = all[rank * mine.size() + entry.index];
            storage.is_allocated &= theirs.is_allocated;
            storage.places = mix(storage.places, theirs.on_device ? 2 : 1);
            if (theirs.sharers == mine[entry.index].sharers || !problem.empty()) continue;
            problem = fmt::format("rank {} shares parameter {} with rank {}, which gives it another set",
                                  world_rank(set.rank()), quote(entry.name), world_rank(rank));
        }
    }
    co_await raise_any(set, problem);
    co_return facts;
}

}  // namespace tutti::train::detail
