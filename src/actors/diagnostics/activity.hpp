#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "collectives/operations/history.hpp"

namespace tutti::detail {

/// Finds out what a rank is doing, from the oldest unfinished call and the latest call of each of its sets.
class Activity {
public:
    /// The arguments of `Signature::title`. They outlive the activity.
    struct Entry {
        std::string title() const { return signature->title(number, members); }

        const Signature* signature = nullptr;
        std::int64_t number = 0;
        std::span<const int> members{};
    };

    void note_unfinished(const Entry& call) noexcept {
        if (oldest_.signature == nullptr || call.signature->ordinal < oldest_.signature->ordinal) oldest_ = call;
    }

    /// Takes the last call of each of a set's two histories.
    void note_latest(const History& collectives, const History& messages, std::span<const int> members) noexcept {
        if (const std::uint64_t end = collectives.end(); end > 0)
            keep_if_later({&collectives[end - 1], static_cast<std::int64_t>(end - 1), members});
        if (const std::uint64_t end = messages.end(); end > 0)
            keep_if_later({&messages[end - 1], messages[end - 1].number, members});
    }

    /// In words that follow "rank 3 is ".
    std::string text() const {
        if (oldest_.signature != nullptr) return "in " + oldest_.title();
        if (latest_.signature != nullptr) return "in the program's own code, after " + latest_.title();
        return "in the program's own code, before any operation";
    }

private:
    void keep_if_later(const Entry& call) noexcept {
        if (latest_.signature == nullptr || call.signature->ordinal > latest_.signature->ordinal) latest_ = call;
    }

    Entry oldest_;
    Entry latest_;
};

}  // namespace tutti::detail
