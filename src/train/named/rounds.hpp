#pragma once

#include <tutti/process_set.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "train/named/name_cache.hpp"
#include "train/named/request.hpp"

namespace tutti::detail::named {

inline constexpr std::string_view round_label = "agreement on names";

enum class Lateness : std::uint8_t { none, stalled, expired };

/// A request as it stood when a round began.
struct RoundEntry {
    NamedRequest* request = nullptr;
    Lateness lateness = Lateness::none;
};

/// A name that all members have submitted.
struct Match {
    NamedRequest* request = nullptr;
    bool on_device = false;  ///< On some member.
    std::optional<Error> error{};
};

struct RoundResult {
    std::vector<Match> matches;       ///< In the same order on all members.
    bool all_have_unmatched = false;  ///< Every member is left with a name that another lacks.
    bool was_reviewed = false;
    std::string warning;          ///< About this member's stalled names.
    std::optional<Error> expiry;  ///< Some member's expired name is not matched. Then nothing is.
};

/// How a stall warning begins.
std::string stall_text(const ProcessSet& set, Clock::time_point since);

/// One member's side of the rounds in which a set finds the names that all have submitted.
class Rounds {
public:
    /// Blocks until every member has entered the round. Throws `Error` if `set` fails. `entries` is not empty.
    RoundResult hold_round(const ProcessSet& set, std::span<const RoundEntry> entries,
                           std::chrono::milliseconds timeout);

private:
    std::optional<RoundResult> match_known_names(const ProcessSet& set, std::span<const RoundEntry> entries,
                                                 std::chrono::milliseconds timeout);
    RoundResult review(const ProcessSet& set, std::span<const RoundEntry> entries, std::chrono::milliseconds timeout);
    void remember(std::span<const Submission* const> submissions, int rank);

    NameCache cache_;
    std::uint64_t round_ = 0;
};

}  // namespace tutti::detail::named
