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
struct Entry {
    Request* request = nullptr;
    Lateness lateness = Lateness::none;
};

/// A name that all members have submitted.
struct Match {
    Request* request = nullptr;
    bool on_device = false;  ///< On some member.
    std::optional<Error> objection{};
};

struct Verdict {
    std::vector<Match> matches;  ///< In the same order on all members.
    bool is_standoff = false;    ///< Every member is left with a name that another lacks.
    bool was_reviewed = false;
    std::string warning;          ///< About this member's stalled names.
    std::optional<Error> expiry;  ///< Some member's expired name is not matched. Then nothing is.
};

/// How a stall warning begins.
std::string stall_text(const ProcessSet& set, Clock::time_point since);

/// One member's side of the rounds in which a set finds the names that all have submitted.
class Agreement {
public:
    /// Blocks until every member has entered the round. Throws `Error` if `set` fails.
    Verdict hold_round(const ProcessSet& set, std::span<const Entry> entries, std::chrono::milliseconds timeout);

private:
    std::optional<Verdict> vote(const ProcessSet& set, std::span<const Entry> entries,
                                std::chrono::milliseconds timeout);
    Verdict review(const ProcessSet& set, std::span<const Entry> entries, std::chrono::milliseconds timeout);
    void remember(std::span<const Claim* const> claims, int rank);

    NameCache cache_;
    std::uint64_t round_ = 0;
};

}  // namespace tutti::detail::named
