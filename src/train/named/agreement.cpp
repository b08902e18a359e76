#include "train/named/agreement.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail::named {

namespace {

constexpr std::size_t groups_listed = 8;

/// Bits that the members combine by "and". There are two for each slot: one votes for it, and the other is a digit of
/// the number of votes in unary, so that the result has the smallest number that any member cast.
class RoundReport {
public:
    explicit RoundReport(std::size_t slots) : slots_(slots), words_(2 * slots / 64 + 1) {}

    void vote_for(std::size_t slot) {
        set(slot);
        set(slots_ + votes_++);
    }
    void waive_review() { set(2 * slots_); }

    void combine(const ProcessSet& members, std::chrono::milliseconds timeout) {
        members.allreduce(words_, {.op = Op::bit_and, .name = round_label, .timeout = timeout}).get();
    }

    bool is_elected(std::size_t slot) const { return has(slot); }
    bool did_all_cast_more_than(std::size_t votes) const { return votes < slots_ && has(slots_ + votes); }
    bool needs_review() const { return !has(2 * slots_); }

private:
    void set(std::size_t bit) { words_[bit / 64] |= std::uint64_t{1} << (bit % 64); }
    bool has(std::size_t bit) const { return (words_[bit / 64] >> (bit % 64) & 1) != 0; }

    std::size_t slots_;
    std::size_t votes_ = 0;
    std::vector<std::uint64_t> words_;
};

/// What a review finds out about a name.
struct Tally {
    std::vector<const Claim*> claims;  ///< By rank. Null for a member that has not submitted it.
    bool is_expired = false;
    Entry mine;
};

bool is_any_on_device(std::span<const Claim* const> claims) {
    return std::ranges::any_of(claims, [](const Claim* claim) { return claim != nullptr && claim->on_device; });
}

/// Who has not submitted what.
class Absences {
public:
    void add(std::string_view name, const Tally& tally, std::span<const int> members) {
        std::vector<int> absent;
        for (std::size_t rank = 0; rank < members.size(); ++rank) {
            if (tally.claims[rank] == nullptr) absent.push_back(members[rank]);
        }
        names_[absent].push_back(name);
    }

    bool empty() const noexcept { return names_.empty(); }

    std::string text() const {
        std::vector<std::string> parts;
        for (const auto& [absent, names] : names_) {
            if (parts.size() == groups_listed) return fmt::format("{}; and more", fmt::join(parts, "; "));
            parts.push_back(absence_text(absent, names));
        }
        return fmt::to_string(fmt::join(parts, "; "));
    }

    std::vector<int> ranks() const {
        std::vector<int> all;
        for (const auto& [absent, names] : names_) all.insert(all.end(), absent.begin(), absent.end());
        std::ranges::sort(all);
        all.erase(std::ranges::unique(all).begin(), all.end());
        return all;
    }

private:
    std::map<std::vector<int>, std::vector<std::string_view>> names_;
};

}  // namespace

Verdict Agreement::hold_round(const ProcessSet& set, std::span<const Entry> entries,
                              std::chrono::milliseconds timeout) {
    ++round_;
    if (std::optional<Verdict> verdict = vote(set, entries, timeout)) return std::move(*verdict);
    return review(set, entries, timeout);
}

/// Gives nothing, on all members, if one has something that bits cannot say.
std::optional<Verdict> Agreement::vote(const ProcessSet& set, std::span<const Entry> entries,
                                       std::chrono::milliseconds timeout) {
    RoundReport ballot(cache_.size());
    std::vector<std::pair<std::size_t, Request*>> votes;
    for (const Entry& entry : entries) {
        const std::optional<std::size_t> slot = cache_.find(entry.request->claim);
        if (!slot || entry.lateness != Lateness::none) break;
        ballot.vote_for(*slot);
        votes.emplace_back(*slot, entry.request);
    }
    if (votes.size() == entries.size()) ballot.waive_review();
    ballot.combine(set, timeout);
    if (ballot.needs_review()) return std::nullopt;

    Verdict verdict;
    std::ranges::sort(votes);
    for (const auto& [slot, request] : votes) {
        if (ballot.is_elected(slot)) verdict.matches.push_back({request, cache_.use(slot, round_).on_device});
    }
    verdict.is_standoff = ballot.did_all_cast_more_than(verdict.matches.size());
    return verdict;
}

Verdict Agreement::review(const ProcessSet& set, std::span<const Entry> entries, std::chrono::milliseconds timeout) {
    std::vector<std::pair<Claim, Lateness>> mine;
    for (const Entry& entry : entries) mine.emplace_back(entry.request->claim, entry.lateness);
    const auto reports = set.allgather_value(mine, {.name = "review of names", .timeout = timeout}).get();

    std::map<std::string_view, Tally> tallies;
    for (std::size_t rank = 0; rank < reports.size(); ++rank) {
        for (const auto& [claim, lateness] : reports[rank]) {
            Tally& tally = tallies[claim.name];
            if (tally.claims.empty()) cache_.keep(claim.name, round_);
            tally.claims.resize(reports.size());
            tally.claims[rank] = &claim;
            tally.is_expired |= lateness == Lateness::expired;
        }
    }
    for (const Entry& entry : entries) tallies.at(entry.request->claim.name).mine = entry;

    Verdict verdict;
    Absences stalled;
    Absences expired;
    Clock::time_point since = Clock::time_point::max();
    for (const auto& [name, tally] : tallies) {
        remember(tally.claims, set.rank());
        if (std::ranges::find(tally.claims, nullptr) == tally.claims.end()) {
            verdict.matches.push_back(
                {tally.mine.request, is_any_on_device(tally.claims), objection_to(tally.claims, set.members())});
        } else if (tally.is_expired) {
            expired.add(name, tally, set.members());
        } else if (tally.mine.lateness == Lateness::stalled) {
            stalled.add(name, tally, set.members());
            since = std::min(since, tally.mine.request->since);
        }
    }
    if (!expired.empty()) {
        verdict.matches.clear();
        verdict.expiry =
            Error(Errc::timeout,
                  fmt::format("named collectives on {{{}}} timed out: {}", runs_text(set.members()), expired.text()),
                  expired.ranks());
    }
    if (!stalled.empty()) verdict.warning = fmt::format("{}: {}", stall_text(set, since), stalled.text());
    verdict.is_standoff =
        std::ranges::all_of(reports, [&](const auto& report) { return report.size() > verdict.matches.size(); });
    verdict.was_reviewed = true;
    return verdict;
}

/// A name is stored even if some members lack it, so that they can vote for it when they come.
void Agreement::remember(std::span<const Claim* const> claims, int rank) {
    const Claim& first = **std::ranges::find_if(claims, [](const Claim* claim) { return claim != nullptr; });
    const auto mismatches = [&](const Claim* claim) {
        return claim != nullptr && (!claim->fault.empty() || claim->terms != first.terms);
    };
    if (std::ranges::any_of(claims, mismatches)) return;
    const bool on_device = is_any_on_device(claims);
    const Claim* const mine = claims[static_cast<std::size_t>(rank)];
    cache_.store({first.name, first.terms, on_device, mine != nullptr ? mine->on_device : on_device, round_});
}

std::string stall_text(const ProcessSet& set, Clock::time_point since) {
    const auto waited = std::chrono::floor<std::chrono::milliseconds>(Clock::now() - since);
    return fmt::format("named collectives on {{{}}} have waited {}", runs_text(set.members()), duration_text(waited));
}

}  // namespace tutti::detail::named
