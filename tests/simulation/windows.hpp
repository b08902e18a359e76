#pragma once

#include <map>
#include <utility>
#include <vector>

#include "referee.hpp"
#include "transport/zero_copy.hpp"

namespace tutti::detail::simulation {

/// One rank's. Most of its memory counts as mapped, a reader now and then cannot reach it, and a window that has been
/// shut shows rubbish.
class SimulatedWindows final : public ZeroCopy {
public:
    /// The windows of all ranks that have not been closed, by owner and ticket. Null for one that was shut.
    using Panes = std::map<std::pair<int, std::uint64_t>, const std::byte*>;

    SimulatedWindows(int rank, Panes& panes, Referee& referee, Dice& dice)
        : rank_(rank), panes_(panes), referee_(referee), dice_(dice) {}

    std::optional<MappedRange> open(int /*peer*/, std::uint64_t ticket, std::span<const std::byte> bytes) override {
        if (dice_.one_in(4)) return std::nullopt;
        panes_[{rank_, ticket}] = bytes.data();
        return MappedRange{.ticket = ticket, .size = static_cast<std::uint32_t>(bytes.size())};
    }

    void close(std::uint64_t ticket, Ending ending) noexcept override {
        const auto found = panes_.find({rank_, ticket});
        found->second = nullptr;
        if (ending != Ending::shut) panes_.erase(found);
    }

    const std::byte* look_through(int peer, const MappedRange& window) override {
        const auto found = panes_.find({peer, window.ticket});
        referee_.require(found != panes_.end(), peer, "closed a window that its reader had not returned");
        if (found == panes_.end() || dice_.one_in(50)) return nullptr;
        if (found->second != nullptr) return found->second;
        rubbish_.assign(window.size, std::byte{0x5a});
        return rubbish_.data();
    }

    bool has_stayed_open(int peer, const MappedRange& window) const noexcept override {
        return panes_.find({peer, window.ticket})->second != nullptr;
    }

private:
    int rank_;
    Panes& panes_;
    Referee& referee_;
    Dice& dice_;
    std::vector<std::byte> rubbish_;
};

}  // namespace tutti::detail::simulation
