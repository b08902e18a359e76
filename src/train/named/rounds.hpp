#pragma once

#include <tutti/process_set.hpp>

#include <chrono>
#include <cstdint>
#include <forward_list>
#include <functional>
#include <map>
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
    bool keeps_unmatched = false;  ///< The round's unmatched names are now in the backlog.
    std::string warning;           ///< About this member's stalled names.
    std::optional<Error> expiry;   ///< Some member's expired name is not matched. Then nothing is.
};

/// What reviews have found out about a name.
struct ReviewedName {
    std::vector<const Submission*> submissions;  ///< By rank. Null for a member that has not submitted it.
    std::forward_list<Submission> storage;
    RoundEntry mine;
    bool is_expired = false;
    std::uint64_t round = 0;  ///< The last in which a member has reported it.
};

/// How a stall warning begins.
std::string stall_text(const ProcessSet& set, Clock::time_point since);

/// One member's side of the rounds in which a set finds the names that all have submitted.
///
/// A member reports its waiting names in every round, which would take quadratic time if very many waited through many
/// rounds. So a review that leaves very many unmatched keeps them as a *backlog*, which is the same on all members. A
/// member reports a name in the backlog again only when it is late.
class Rounds {
public:
    /// Blocks until every member has entered the round. Throws `Error` if `set` fails.
    RoundResult hold_round(const ProcessSet& set, std::span<const RoundEntry> entries,
                           std::chrono::milliseconds timeout, const Where& where);

private:
    using Names = std::map<std::string, ReviewedName, std::less<>>;
    using Report = std::vector<std::pair<Submission, Lateness>>;

    std::optional<RoundResult> match_known_names(const ProcessSet& set, std::span<const RoundEntry> entries,
                                                 std::chrono::milliseconds timeout, const Where& where);
    RoundResult review(const ProcessSet& set, std::span<const RoundEntry> entries, std::chrono::milliseconds timeout,
                       const Where& where);
    std::vector<Names::iterator> take_in(std::vector<Report> reports);
    void remember(std::span<const Submission* const> submissions, int rank);

    NameCache cache_;
    Names unmatched_;                            // between rounds, the backlog
    std::vector<std::size_t> unmatched_counts_;  // by rank, how many of those each member has submitted
    std::uint64_t round_ = 0;
};

}  // namespace tutti::detail::named
