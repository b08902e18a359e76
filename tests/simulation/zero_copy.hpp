#pragma once

#include <map>
#include <utility>
#include <vector>

#include "checker.hpp"
#include "transport/zero_copy.hpp"

namespace tutti::detail::simulation {

/// One rank's mapped zero-copy. Most of its memory counts as mapped, a reader now and then cannot reach it, and a range
/// that has been revoked shows rubbish.
class SimulatedZeroCopy final : public ZeroCopy {
public:
    /// The ranges that all ranks have exposed, by owner and request id. Null for one that was revoked.
    using Ranges = std::map<std::pair<int, std::uint64_t>, const std::byte*>;

    SimulatedZeroCopy(int rank, Ranges& ranges, Checker& checker, Random& random)
        : rank_(rank), ranges_(ranges), checker_(checker), random_(random) {}

    std::optional<MappedRange> expose(int /*peer*/, std::uint64_t request_id,
                                      std::span<const std::byte> bytes) override {
        if (random_.one_in(4)) return std::nullopt;
        ranges_[{rank_, request_id}] = bytes.data();
        return MappedRange{.request_id = request_id, .size = static_cast<std::uint32_t>(bytes.size())};
    }

    void withdraw(std::uint64_t request_id, Outcome outcome) noexcept override {
        const auto found = ranges_.find({rank_, request_id});
        found->second = nullptr;
        if (outcome != Outcome::revoked) ranges_.erase(found);
    }

    const std::byte* locate(int peer, const MappedRange& range) override {
        const auto found = ranges_.find({peer, range.request_id});
        checker_.require(found != ranges_.end(), peer, "released a range that its reader had not finished with");
        if (found == ranges_.end() || random_.one_in(50)) return nullptr;
        if (found->second != nullptr) return found->second;
        rubbish_.assign(range.size, std::byte{0x5a});
        return rubbish_.data();
    }

    bool is_still_exposed(int peer, const MappedRange& range) const noexcept override {
        return ranges_.find({peer, range.request_id})->second != nullptr;
    }

private:
    int rank_;
    Ranges& ranges_;
    Checker& checker_;
    Random& random_;
    std::vector<std::byte> rubbish_;
};

}  // namespace tutti::detail::simulation
