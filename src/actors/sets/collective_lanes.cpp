#include "actors/sets/collective_lanes.hpp"

namespace tutti::detail {

namespace {

/// Members that made the set with different options, or in different orders, disagree on its first call.
std::uint64_t seed_of(SetId id, const Membership& membership) noexcept {
    const Preferences& chosen = membership.preferences;
    for (const int choice :
         std::initializer_list<int>{membership.lanes, chosen.hierarchical ? *chosen.hierarchical : 2,
                                    chosen.reproducible, chosen.rounds_on_each_host, membership.has_high_priority})
        id = mix(id, static_cast<std::uint64_t>(choice));
    return mix(id, membership.order_digest);
}

}  // namespace

CollectiveLanes::CollectiveLanes(RankContext& context, SetId id, const Membership& membership, SetActor& set) noexcept
    : context_(context), id_(id), membership_(membership), set_(set), history_(seed_of(id, membership)) {}

Lane& CollectiveLanes::assign(const Call& call, Operation& operation, CallerMark mark, bool is_alone,
                              const Signature* first) {
    operation.sequence = history_.end();
    const std::uint64_t unfinished = is_alone ? history_.end() : first_unfinished();
    const std::uint64_t digest = history_.append(call, unfinished, ++context_.calls, first).digest();
    operation.envelope = {id_, digest + mark.word(), static_cast<std::uint32_t>(operation.sequence)};
    return take_lane();
}

[[gnu::noinline]] void CollectiveLanes::add_lane() {
    lanes_.push_back(std::make_unique<Lane>(context_.engine, membership_, next_lane_, set_));
}

Lane& CollectiveLanes::take_lane() {
    if (next_lane_ == std::ssize(lanes_)) [[unlikely]]
        add_lane();
    return *lanes_[std::exchange(next_lane_, next_lane_ + 1 == membership_.lanes ? 0 : next_lane_ + 1)];
}

std::uint64_t CollectiveLanes::begin_reconfiguration(const Call& call) {
    const std::uint64_t sequence = history_.end();
    reconfigurations_.emplace(sequence, history_.append(call, first_unfinished(), ++context_.calls).ordinal);
    take_lane();
    return sequence;
}

void CollectiveLanes::end_reconfiguration(std::uint64_t sequence, bool has_failed) {
    reconfigurations_.erase(sequence);
    history_.mark_failed(sequence, has_failed);
}

std::uint64_t CollectiveLanes::first_unfinished() const noexcept {
    std::uint64_t first = history_.end();
    for (const auto& lane : lanes_) {
        if (!lane->is_idle()) first = std::min(first, lane->first().sequence);
    }
    return first;
}

[[gnu::noinline]] void CollectiveLanes::start_held() {
    for (const auto& lane : lanes_) lane->start_held();
}

}  // namespace tutti::detail
