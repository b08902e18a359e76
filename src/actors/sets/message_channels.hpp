#pragma once

#include <map>
#include <tuple>

#include "actors/sets/lane.hpp"
#include "collectives/operations/history.hpp"

namespace tutti::detail {

/// A set's sends and receives. A channel has those in one direction, with one peer and one tag, and runs each as a
/// broadcast in a set of two.
class MessageChannels {
public:
    MessageChannels(RankContext& context, SetId id, const Membership& membership, SetActor& set) noexcept
        : context_(context), id_(id), membership_(membership), set_(set) {}

    /// Gives `operation` its signature and envelope, and returns the lane that is to run it.
    Lane& assign(const Call& call, Operation& operation, CallerMark mark);

    template <class Visit>
    void for_each_lane(Visit visit) {
        for (auto& [key, channel] : channels_) visit(channel.lane);
    }

    /// For the flight record. It also takes the calls that failed at once, which have no place in the set's order.
    History& log() noexcept { return log_; }

private:
    struct Channel {
        Channel(Engine& engine, Membership two, SetActor& set) noexcept
            : pair(std::move(two)), lane(engine, pair, 0, set) {}

        Membership pair;
        Lane lane;
    };

    RankContext& context_;
    SetId id_;
    const Membership& membership_;
    SetActor& set_;
    History log_{0};
    std::map<std::tuple<Kind, int, int>, Channel> channels_;  // by direction, peer and tag
    std::size_t limit_ = 0;                                   // at which the idle channels are cleared away
};

}  // namespace tutti::detail
