#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "train/named/submission.hpp"

namespace tutti::detail::named {

/// Numbers the names that members have told each other. It changes only by what all of them hear, so a slot means the
/// same on each.
class NameCache {
public:
    static constexpr std::size_t capacity = 4096;

    struct Slot {
        std::string name;
        CallFields fields;
        bool on_device = false;       ///< On some member.
        bool on_device_here = false;  ///< What this member's submission must say. It is the one field that may differ.
        std::uint64_t round = 0;      ///< The last that used it.
    };

    std::size_t size() const noexcept { return slots_.size(); }

    /// The slot that stands for exactly this submission.
    std::optional<std::size_t> find(const Submission& submission) const;

    const Slot& use(std::size_t slot, std::uint64_t round);

    /// Keeps `name`, if it is here, from being replaced in `round`.
    void keep(const std::string& name, std::uint64_t round);

    /// A new name replaces the one that was used longest ago, and is left out if all were used in its round.
    void store(Slot slot);

private:
    std::vector<Slot> slots_;
    std::list<std::size_t> by_use_;                         // the slots, from the one that was used longest ago
    std::vector<std::list<std::size_t>::iterator> places_;  // of each slot in `by_use_`
    std::unordered_map<std::string, std::size_t> by_name_;
};

}  // namespace tutti::detail::named
