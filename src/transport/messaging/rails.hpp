#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "transport/messaging/matcher.hpp"
#include "transport/messaging/messenger.hpp"

namespace tutti::detail {

/// A rank's matchers, one for each rail. A rail has its own connections to the other hosts, on one network interface.
/// The first also reaches this host's ranks. Functions that are named like `Matcher`'s act on every rail.
class Rails {
public:
    /// By rail, then by world rank. A transport is null where the rail does not reach the rank.
    using Transports = std::vector<std::vector<Transport*>>;

    Rails(const Transports& transports, BlockPool& pool)
        : first_(transports.front(), pool, transports.size()), messenger_(first_, pool, transports.front().size()) {
        for (const auto& rail : std::span(transports).subspan(1))
            others_.push_back(std::make_unique<Matcher>(rail, pool, transports.size()));
    }

    std::size_t count() const noexcept { return others_.size() + 1; }

    /// The rail on which every message begins, and which carries all traffic within the host.
    Matcher& first() noexcept { return first_; }
    Messenger& messenger() noexcept { return messenger_; }

    /// The matcher that carries `rail`'s messages to and from `peer`.
    Matcher& to(int peer, std::size_t rail) noexcept {
        return rail > 0 && others_[rail - 1]->reaches(peer) ? *others_[rail - 1] : first_;
    }

    /// `transports` are by rail.
    void connect(int peer, std::span<Transport* const> transports) {
        for (std::size_t rail = 0; rail < transports.size(); ++rail) {
            if (transports[rail] != nullptr) (rail == 0 ? first_ : *others_[rail - 1]).connect(peer, *transports[rail]);
        }
    }

    bool poll(bool all) {
        return any([&](Matcher& rail) { return rail.poll(all); });
    }
    bool is_idle() {
        return !any([](Matcher& rail) { return !rail.is_idle(); });
    }
    bool busy() {
        return any([](Matcher& rail) { return rail.busy(); });
    }
    bool arm() {
        return !any([](Matcher& rail) { return !rail.arm(); });
    }
    void disarm() {
        each([](Matcher& rail) { rail.disarm(); });
    }
    bool flush() {
        return !any([](Matcher& rail) { return !rail.flush(); });
    }

    void ping_awaited(int most_missed, const std::function<bool(int)>& is_excused) {
        each([&](Matcher& rail) { rail.ping_awaited(most_missed, is_excused); });
    }

    void peer_gone(int peer) {
        each([&](Matcher& rail) {
            if (rail.reaches(peer)) rail.peer_gone(peer);
        });
    }

    void refuse(std::uint64_t set, std::uint32_t horizon, std::span<const int> members) {
        each([&](Matcher& rail) { rail.refuse(set, horizon, members); });
    }

    void discard(std::uint64_t set, std::span<const int> members) {
        each([&](Matcher& rail) { rail.discard(set, members); });
    }

    std::vector<Matcher::BrokenConnection> take_broken_connections() {
        std::vector<Matcher::BrokenConnection> all;
        each([&](Matcher& rail) { std::ranges::move(rail.take_broken_connections(), std::back_inserter(all)); });
        return all;
    }

private:
    template <class Visit>
    void each(Visit visit) {
        visit(first_);
        for (const auto& rail : others_) visit(*rail);
    }

    /// Asks every rail, whatever the first ones say.
    template <class Ask>
    bool any(Ask ask) {
        bool some = false;
        each([&](Matcher& rail) { some |= ask(rail); });
        return some;
    }

    Matcher first_;
    Messenger messenger_;
    std::vector<std::unique_ptr<Matcher>> others_;
};

}  // namespace tutti::detail
