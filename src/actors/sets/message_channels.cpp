#include "actors/sets/message_channels.hpp"

namespace tutti::detail {

[[gnu::noinline]] Lane& MessageChannels::assign(const Call& call, Operation& operation, CallerMark mark) {
    constexpr std::size_t idle_channels_kept = 64;
    operation.sequence = no_sequence;
    operation.entry = log_.end();
    operation.message = log_.append(call, no_sequence, ++context_.calls);
    operation.envelope = {id_, operation.message.digest() + mark.word(), static_cast<std::uint32_t>(call.tag),
                          Envelope::tagged};

    const std::tuple key{call.kind, call.root, call.tag};
    if (const auto found = channels_.find(key); found != channels_.end()) return found->second.lane;
    if (channels_.size() >= limit_) {
        std::erase_if(channels_, [](const auto& entry) { return entry.second.lane.is_idle(); });
        limit_ = 2 * channels_.size() + idle_channels_kept;
    }
    Membership pair = context_.membership_of({context_.rank, membership_.members[call.root]});
    if (call.kind == Kind::receive) std::ranges::reverse(pair.members);
    pair.rank = call.kind == Kind::send ? 0 : 1;
    pair.preferences = {.algorithm = "binomial"};
    return channels_.try_emplace(key, context_.engine, std::move(pair), set_).first->second.lane;
}

}  // namespace tutti::detail
