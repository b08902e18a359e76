#include "train/trainer/model_check.hpp"

#include <algorithm>

#include "base/mix.hpp"
#include "train/common/errors.hpp"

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
    if (entry.division) text += ", sharded";
    if (!entry.group.empty()) text += ", in group " + quote(entry.group);
    return text;
}

NamedValues describe_model(const Strategy& strategy, const Registry& registry) {
    NamedValues values = named_values_of(strategy);
    std::vector<std::string> states;
    for (const ParameterEntry& entry : registry.entries()) {
        values.emplace_back(fmt::format("parameter {}", entry.index), quote(entry.name));
        values.emplace_back("parameter " + quote(entry.name), describe_parameter(entry));
        for (const auto& [name, buffer] : entry.states) states.push_back(quote(name));
    }
    values.emplace_back(fmt::format("parameter {}", registry.entries().size()), "missing");
    for (const Registry::State& state : registry.states())
        states.push_back(quote(state.name) + (state.is_own ? ", each member's own" : ""));
    states.emplace_back("missing");
    for (std::size_t index = 0; index < states.size(); ++index)
        values.emplace_back(fmt::format("state {}", index), states[index]);
    return values;
}

MemberStorage storage_of(const ParameterEntry& entry) noexcept {
    MemberStorage storage{.is_allocated = !entry.gradient,
                          .on_device = entry.gradient.value_or(entry.value).on_device()};
    for (const int rank : entry.sharers) storage.sharers = mix(storage.sharers, rank + 1);
    return storage;
}

}  // namespace

Task<ModelFacts> check_models(ProcessSet set, const Strategy& strategy, const Registry& registry) {
    const std::deque<ParameterEntry>& entries = registry.entries();
    const Agreement agreement{set, "the trainer's start()", "training cannot start"};
    const KeyedValues model{{0, describe_model(strategy, registry)}};
    co_await agreement.require_equal(model);

    std::vector<MemberStorage> mine;
    std::ranges::transform(entries, std::back_inserter(mine), storage_of);
    std::vector<MemberStorage> all(mine.size() * set.members().size());
    co_await set.allgather(mine, all);

    ModelFacts facts;
    MemberReport report{.code = Errc::mismatch};
    for (const ParameterEntry& entry : entries) {
        GradientStorage& storage = facts.storage.emplace_back();
        facts.is_uniform &= std::ssize(entry.sharers) == set.size();
        facts.has_subsets |= std::ssize(entry.sharers) != set.size() && !entry.is_local;
        for (const int rank : entry.sharers) {
            const MemberStorage& theirs = all[rank * mine.size() + entry.index];
            storage.is_allocated &= theirs.is_allocated;
            storage.places = mix(storage.places, theirs.on_device ? 2 : 1);
            if (theirs.sharers == mine[entry.index].sharers || !report.problem.empty()) continue;
            report.problem = fmt::format("shares parameter {} with rank {}, which gives it another set",
                                         quote(entry.name), agreement.world_rank(rank));
        }
    }
    co_await agreement.require(report);
    co_return facts;
}

}  // namespace tutti::train::detail
