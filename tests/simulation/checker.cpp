#include "checker.hpp"

namespace tutti::detail::simulation {

void Checker::require(bool holds, int rank, std::string_view otherwise) {
    if (holds || !violation_.empty()) return;
    violation_ = fmt::format("at {} us, rank {} {}", timeline_.now().count(), rank, otherwise);
}

void Checker::note_loss(int rank, Time within) {
    ranks_[rank].known_by = std::min(ranks_[rank].known_by, timeline_.now() + within);
}

void Checker::note_death(int rank) {
    ranks_[rank].is_dead = true;
    // A take-over has to wait for a rank that is frozen.
    const bool may_be_late = scenario_.has_standbys() && scenario_.disruption == Disruption::freeze_in_shrink;
    note_loss(rank, may_be_late ? 2 * scenario_.settings.liveness + 1s : Time(1s));
}

void Checker::note_silence(const std::vector<int>& ranks) {
    if (scenario_.disruption == Disruption::several_faults) return;
    const Time liveness = scenario_.settings.liveness;
    if (!scenario_.has_standbys()) return note_loss(ranks.front(), liveness + 1s);

    std::vector<int> others;
    for (int rank = 0; rank < scenario_.size; ++rank) {
        if (!has_rank(ranks, rank) && !ranks_[rank].is_dead) others.push_back(rank);
    }
    const auto living = std::ranges::count_if(ranks, [&](int rank) { return !ranks_[rank].is_dead; });
    const bool others_go_on =
        std::pair(std::ssize(others), others.empty() ? 0 : -others.front()) > std::pair(living, -ranks.front());
    // A frozen rank that the others cannot do without finds them gone when it wakes, or still waiting.
    const bool is_freeze = scenario_.disruption != Disruption::host_cut_off;
    if (is_freeze && !others_go_on) note_doubt(ranks.front());
    for (const int rank : others_go_on ? ranks : others) {
        if (is_freeze && !others_go_on) {
            note_doubt(rank);
        } else {
            note_loss(rank, 3 * liveness / 2 + 1s);
        }
    }
}

void Checker::note_eviction(int rank) {
    require(is_lost(rank) || is_partitioned(rank), rank, "was put out of the job for no reason");
    note_loss(rank, 1s);
}

void Checker::note_refusal(int rank, const Fault& fault) {
    timeline_.note(rank, "is refused: {}", fault.message);
    ranks_[rank].is_refused = true;
    const bool was_not_needed = rank >= scenario_.size && fault.code == Errc::closed;
    if (is_lost(rank) || was_not_needed) return;
    require(is_outvoted_by(fault.ranks), rank, "was refused for no reason: " + fault.message);
    for (int other = 0; other < std::ssize(ranks_); ++other) note_doubt(other);
}

/// The side that was to go on may have lost its majority, since ranks that leave or die cannot vote.
bool Checker::is_outvoted_by(const std::vector<int>& unreachable) const {
    int voters = 0;
    for (int rank = 0; rank < scenario_.size; ++rank) {
        const RankFacts& facts = ranks_[rank];
        if (!has_rank(unreachable, rank) && !facts.is_dead && !facts.has_succeeded) ++voters;
    }
    return scenario_.has_standbys() && voters <= std::ssize(unreachable) &&
           std::ranges::all_of(unreachable, [&](int rank) { return ranks_[rank].was_frozen || is_partitioned(rank); });
}

void Checker::note_stray_report(int rank, std::string_view text) {
    timeline_.note(rank, "reports: {}", text);
    is_stray_reported_ = true;
    require(scenario_.has_stray_message() || is_lost(rank), rank, fmt::format("complains without cause: {}", text));
}

bool Checker::have_called(SetId whole, std::size_t action, const std::vector<int>& ranks) {
    return std::ranges::includes(callers_[{whole, action}], ascending(ranks));
}

void Checker::check_operation(const Ending& ending) {
    check_error(ending);
    if (ranks_[ending.rank].was_frozen) return;
    const Time now = timeline_.now();
    require(now - ending.start <= longest_wait(ending), ending.rank, "has waited too long for an operation");
    if (is_lost(ending.rank)) return;
    for (const int other : ending.needed) {
        require(now <= std::max(ranks_[other].known_by, ending.start + 1s), ending.rank, "has heard late of a loss");
    }
}

Time Checker::longest_wait(const Ending& ending) const {
    if (scenario_.has_short_timeout(ending.whole)) return Scenario::short_timeout + 100ms;
    if (scenario_.disruption == Disruption::several_faults) return never;
    // A rank finds a partition only when it waits for the other side, so several may be found one after another.
    if (scenario_.disruption == Disruption::hosts_partitioned || scenario_.disruption == Disruption::pair_partitioned)
        return scenario_.size * (scenario_.settings.liveness + 2s);
    if (scenario_.disruption < Disruption::long_freeze) return 2s + scenario_.pause;
    return 2s + Time(scenario_.settings.liveness) * (scenario_.has_standbys() ? 3 : 2) / 2;
}

void Checker::check_error(const Ending& ending) {
    if (ending.failure == nullptr) return;
    try {
        std::rethrow_exception(ending.failure->exception);
    } catch (const Error& error) {
        timeline_.note(ending.rank, "sees: {}", error.what());
        codes_.insert(error.code());
        if (fits(error, ending)) return;
        require(false, ending.rank,
                fmt::format("got an error that does not fit, with code {} and ranks {{{}}}: {}",
                            static_cast<int>(error.code()), runs_text(error.ranks()), error.what()));
    }
}

bool Checker::fits(const Error& error, const Ending& ending) const {
    const Disruption disruption = scenario_.disruption;
    if (disruption <= Disruption::short_freeze) return false;
    // To a rank that is out of the job, it may be anyone who is missing, or the coordinator.
    if (error.code() == Errc::peer_lost && is_lost(ending.rank)) return true;
    const std::vector<int>& blamed = error.ranks();
    if (!has_all_ranks(ending.members, blamed)) return false;
    const auto blames = [&](auto is_guilty) { return !blamed.empty() && std::ranges::all_of(blamed, is_guilty); };
    const bool is_first = ending.whole == first_set;
    switch (error.code()) {
    case Errc::peer_lost: return blames([&](int rank) { return is_lost(rank) || ranks_[rank].is_partitioned; });
    case Errc::aborted: return blames([&](int rank) { return ranks_[rank].has_aborted; });
    case Errc::invalid_argument:
        return disruption == Disruption::bad_argument && is_first && blamed == std::vector{scenario_.victim};
    // Who is the odd one out depends on who has called so far.
    case Errc::mismatch:
        return disruption == Disruption::mismatch && is_first && !blamed.empty() &&
               has_rank(ending.members, scenario_.victim);
    case Errc::timeout:
        return scenario_.has_short_timeout(ending.whole) ||
               blames([&](int rank) { return ranks_[rank].is_partitioned; });
    default: return false;
    }
}

void Checker::check_reconfiguration(const Ending& ending, Kind kind, const Reconfigured& outcome) {
    check_error(ending);
    const int rank = ending.rank;
    if (ending.failure != nullptr && is_lost(rank)) return;
    const int attempt = ranks_[rank].attempts[{ending.whole, kind}]++;
    decisions_[{ending.whole, kind, attempt}][outcome.members].push_back(rank);
    if (ending.failure != nullptr)
        return require(kind == Kind::admit || scenario_.has_short_timeout(ending.whole), rank, "could not shrink");

    require(has_rank(outcome.members, rank), rank, "goes on in a set that it is not in");
    if (kind == Kind::admit) {
        const auto old = std::span(outcome.members).first(outcome.members.size() - outcome.newcomers);
        return require(std::ranges::equal(old, ending.members), rank, "has lost members in an admit");
    }
    require(have_called(ending.whole, shrink_action, outcome.members), rank, "kept a member that did not shrink");
    std::vector<int> kept = ending.members;
    std::erase_if(kept, [&](int member) { return !has_rank(outcome.members, member); });
    require(kept == outcome.members, rank, "has changed the members' order in a shrink");
    for (const int member : ending.members) {
        if (!has_rank(outcome.members, member)) ranks_[rank].left_out.insert(member);
        require(has_rank(outcome.members, member) || is_lost(member) || ranks_[member].has_succeeded, rank,
                "has lost a healthy member in a shrink");
    }
}

/// A coordinator that is lost may have told an outcome only to ranks that are lost with it. Otherwise all get the same.
void Checker::check_agreement() {
    const auto stayed = [&](int rank) {
        return !scenario_.has_standbys() || !(ranks_[rank].is_dead || ranks_[rank].is_refused);
    };
    for (const auto& [call, outcomes] : decisions_) {
        int kept = 0;
        for (const auto& [members, ranks] : outcomes) {
            if (std::ranges::any_of(ranks, stayed)) ++kept;
            require(kept <= 1, ranks.front(), "has reconfigured differently from another member");
        }
    }
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
        for (const int other : ranks_[rank].left_out) {
            require(
                !ranks_[rank].has_succeeded || !ranks_[other].has_succeeded || !ranks_[other].left_out.contains(rank),
                rank, fmt::format("and rank {} have each finished the job without the other", other));
        }
    }
}

void Checker::check_run() {
    check_agreement();
    for (int rank = 0; rank < scenario_.size; ++rank)
        require(ranks_[rank].has_succeeded || is_lost(rank), rank, "has not got through its program");
    require(is_stray_reported_ || !scenario_.has_stray_message(), 0, "sent a message whose loss no rank was told of");
    const std::map<Disruption, Errc> due{{Disruption::mismatch, Errc::mismatch},
                                         {Disruption::bad_argument, Errc::invalid_argument},
                                         {Disruption::abort, Errc::aborted},
                                         {Disruption::timeout, Errc::timeout},
                                         {Disruption::early_leave, Errc::peer_lost}};
    if (const auto code = due.find(scenario_.disruption); code != due.end())
        require(codes_.contains(code->second), scenario_.victim, "had a disruption that no rank was told of");
}

}  // namespace tutti::detail::simulation
