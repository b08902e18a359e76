#include "train/named/rounds.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.hpp"

namespace tutti::detail::named {

namespace {

constexpr std::size_t groups_listed = 8;

// So many unmatched names are quicker to report as bits in each round than to keep, which costs a review for each.
constexpr std::size_t most_names_without_backlog = 1024;

/// Bits that the members combine by "and". There are two for each slot. One says that the member has submitted the
/// name. The other is a digit of the number of such names in unary, so that the result has the smallest member's
/// number.
class RoundBits {
public:
    explicit RoundBits(std::size_t slots) : slots_(slots), words_((2 * slots + 1) / 64 + 1) {}

    void add_submitted(std::size_t slot) {
        set(slot);
        set(slots_ + submitted_++);
    }
    /// The member has more names than the round can match. The number has one digit more for this.
    void add_backlog() {
        for (std::size_t digit = 0; digit <= slots_; ++digit) set(slots_ + digit);
    }

    void set_needs_no_review() { set(2 * slots_ + 1); }

    void combine(const ProcessSet& members, std::chrono::milliseconds timeout, const Where& where) {
        members.allreduce(words_, {.op = Op::bit_and, .name = round_label, .timeout = timeout}, where).get();
    }

    bool have_all_submitted(std::size_t slot) const { return has(slot); }
    bool have_all_more_than(std::size_t count) const { return has(slots_ + count); }
    bool needs_review() const { return !has(2 * slots_ + 1); }

private:
    void set(std::size_t bit) { words_[bit / 64] |= std::uint64_t{1} << (bit % 64); }
    bool has(std::size_t bit) const { return (words_[bit / 64] >> (bit % 64) & 1) != 0; }

    std::size_t slots_;
    std::size_t submitted_ = 0;
    std::vector<std::uint64_t> words_;
};

bool is_any_on_device(std::span<const Submission* const> submissions) {
    return std::ranges::any_of(
        submissions, [](const Submission* submission) { return submission != nullptr && submission->on_device; });
}

/// Who has not submitted what.
class Absences {
public:
    void add(std::string_view name, const ReviewedName& reviewed, std::span<const int> members) {
        std::vector<int> absent;
        for (std::size_t rank = 0; rank < members.size(); ++rank) {
            if (reviewed.submissions[rank] == nullptr) absent.push_back(members[rank]);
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
        return fmt::format("{}", fmt::join(parts, "; "));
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

RoundResult Rounds::hold_round(const ProcessSet& set, std::span<const RoundEntry> entries,
                               std::chrono::milliseconds timeout, const Where& where) {
    ++round_;
    unmatched_counts_.resize(set.members().size());
    if (std::optional<RoundResult> result = match_known_names(set, entries, timeout, where)) return std::move(*result);
    return review(set, entries, timeout, where);
}

/// Gives nothing, on all members, if one has something that bits cannot say.
std::optional<RoundResult> Rounds::match_known_names(const ProcessSet& set, std::span<const RoundEntry> entries,
                                                     std::chrono::milliseconds timeout, const Where& where) {
    RoundBits bits(cache_.size());
    std::vector<std::pair<std::size_t, NamedRequest*>> known;
    for (const RoundEntry& entry : entries) {
        const std::optional<std::size_t> slot = cache_.find(entry.request->submission);
        if (!slot || entry.lateness != Lateness::none || unmatched_.contains(entry.request->submission.name)) break;
        bits.add_submitted(*slot);
        known.emplace_back(*slot, entry.request);
    }
    if (unmatched_counts_[static_cast<std::size_t>(set.rank())] > 0) bits.add_backlog();
    if (known.size() == entries.size()) bits.set_needs_no_review();
    bits.combine(set, timeout, where);
    if (bits.needs_review()) return std::nullopt;

    RoundResult result;
    std::ranges::sort(known);
    for (const auto& [slot, request] : known) {
        if (bits.have_all_submitted(slot)) result.matches.push_back({request, cache_.use(slot, round_).on_device});
    }
    result.all_have_unmatched = bits.have_all_more_than(result.matches.size());
    return result;
}

RoundResult Rounds::review(const ProcessSet& set, std::span<const RoundEntry> entries,
                           std::chrono::milliseconds timeout, const Where& where) {
    Report mine;
    for (const RoundEntry& entry : entries) mine.emplace_back(entry.request->submission, entry.lateness);
    const Options options{.name = "review of names", .timeout = timeout};
    const bool has_backlog = !unmatched_.empty();
    const std::vector<Names::iterator> reported = take_in(set.allgather_value(mine, options, where).get());
    for (const RoundEntry& entry : entries) unmatched_.at(entry.request->submission.name).mine = entry;

    RoundResult result;
    Absences stalled;
    Absences expired;
    Clock::time_point since = Clock::time_point::max();
    for (const auto position : reported) {
        const auto& [name, reviewed] = *position;
        remember(reviewed.submissions, set.rank());
        if (std::ranges::find(reviewed.submissions, nullptr) == reviewed.submissions.end()) {
            result.matches.push_back({reviewed.mine.request, is_any_on_device(reviewed.submissions),
                                      find_error(reviewed.submissions, set.members())});
            unmatched_.erase(position);
            for (std::size_t& count : unmatched_counts_) --count;
        } else if (reviewed.is_expired) {
            expired.add(name, reviewed, set.members());
        } else if (reviewed.mine.lateness == Lateness::stalled) {
            stalled.add(name, reviewed, set.members());
            since = std::min(since, reviewed.mine.request->since);
        }
    }
    if (!expired.empty()) {
        result.matches.clear();
        result.expiry =
            Error(Errc::timeout,
                  fmt::format("named collectives on {{{}}} timed out: {}", runs_text(set.members()), expired.text()),
                  expired.ranks());
    }
    if (!stalled.empty()) result.warning = fmt::format("{}: {}", stall_text(set, since), stalled.text());
    result.all_have_unmatched = std::ranges::count(unmatched_counts_, std::size_t{0}) == 0;
    result.was_reviewed = true;
    result.keeps_unmatched = has_backlog || unmatched_.size() > most_names_without_backlog;
    if (!result.keeps_unmatched) {
        unmatched_.clear();
        unmatched_counts_.clear();
    }
    return result;
}

/// Adds the members' reports to the unmatched names. Returns the reported names, in order.
std::vector<Rounds::Names::iterator> Rounds::take_in(std::vector<Report> reports) {
    std::vector<Names::iterator> reported;
    for (std::size_t rank = 0; rank < reports.size(); ++rank) {
        for (auto& [submission, lateness] : reports[rank]) {
            const auto position = unmatched_.try_emplace(submission.name).first;
            ReviewedName& reviewed = position->second;
            if (std::exchange(reviewed.round, round_) != round_) {
                reported.push_back(position);
                cache_.keep(submission.name, round_);
                reviewed.submissions.resize(reports.size());
                reviewed.mine.lateness = Lateness::none;
            }
            reviewed.is_expired |= lateness == Lateness::expired;
            if (reviewed.submissions[rank] != nullptr) continue;
            reviewed.submissions[rank] = &reviewed.storage.emplace_front(std::move(submission));
            ++unmatched_counts_[rank];
        }
    }
    std::ranges::sort(reported, {}, [](Names::iterator position) { return std::string_view(position->first); });
    return reported;
}

/// A name is stored even if some members lack it, so that a bit is enough when they submit it.
void Rounds::remember(std::span<const Submission* const> submissions, int rank) {
    const Submission& first =
        **std::ranges::find_if(submissions, [](const Submission* submission) { return submission != nullptr; });
    const auto mismatches = [&](const Submission* submission) {
        return submission != nullptr && (!submission->bad_argument.empty() || submission->fields != first.fields);
    };
    if (std::ranges::any_of(submissions, mismatches)) return;
    const bool on_device = is_any_on_device(submissions);
    const Submission* const mine = submissions[static_cast<std::size_t>(rank)];
    cache_.store({first.name, first.fields, on_device, mine != nullptr ? mine->on_device : on_device, round_});
}

std::string stall_text(const ProcessSet& set, Clock::time_point since) {
    const auto waited = std::chrono::floor<std::chrono::milliseconds>(Clock::now() - since);
    return fmt::format("named collectives on {{{}}} have waited {}", runs_text(set.members()), duration_text(waited));
}

}  // namespace tutti::detail::named
