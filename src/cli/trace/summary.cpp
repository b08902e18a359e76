#include "cli/trace/summary.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <set>
#include <sstream>
#include <tuple>

namespace tutti::detail::summary {

namespace {

// Each absent rank is charged for each that waits for it, so a small trace could ask for very many charges.
constexpr std::size_t most_charges_for_absence = 1 << 20;

/// The ranks that an operation needs, as pairs of a first and a last. They ascend, and do not overlap.
std::vector<std::pair<int, int>> needed_runs(const Slice& operation) {
    std::vector<std::pair<int, int>> runs;
    if (operation.members <= 0) runs = {{operation.to, operation.to}, {operation.from, operation.from}};
    std::istringstream text(operation.members > 0 ? operation.set : "");  // such as "0-2,5"
    for (int first = 0; text >> first; text.ignore()) {
        runs.emplace_back(first, first);
        if (text.peek() == '-') text.ignore() >> runs.back().second;
    }
    std::ranges::sort(runs);
    std::vector<std::pair<int, int>> apart;
    for (const auto& [first, last] : runs) {
        if (apart.empty() || first > apart.back().second) apart.emplace_back(first, last);
        apart.back().second = std::max(apart.back().second, last);
    }
    return apart;
}

class Summariser final : public SliceSink {
public:
    void on_process(TracedRank process) override { summary_.ranks[process.rank]; }

    void on_slice(const Slice& slice) override {
        first_ = std::min(first_, slice.begin);
        last_ = std::max(last_, slice.until);
        if (slice.category == trace_category::wait) {
            delays_.note_wait({slice.process.rank, slice.begin, slice.until});
        } else if (slice.category == trace_category::operation) {
            take_operation(slice);
        } else if (slice.category == trace_category::span && !slice.end) {
            summary_.open_spans[slice.name].insert(slice.process.rank);
        } else {
            count(slice, slice.category == trace_category::phase ? summary_.phases : summary_.spans);
        }
    }

    Summary finish(const Notices& notices) && {
        summary_.notices = notices;
        summary_.seconds = std::max(0.0, last_ - first_);
        // A rank whose slice was dropped is not absent, and messages, which pair up by their order, would mismatch.
        const bool has_all_slices = notices.dropped == 0;
        // The earliest are charged first, since the charges may not last for all and they are the likeliest causes.
        std::multimap<double, const Key*> by_beginning;
        for (const auto& [key, slices] : incomplete_)
            by_beginning.emplace(std::ranges::min_element(slices, {}, &Slice::begin)->begin, &key);
        for (const auto& entry : by_beginning) {
            const auto& [key, slices] = *incomplete_.find(*entry.second);
            const std::vector<int> absent = has_all_slices ? charge_for_incomplete(key, slices) : std::vector<int>();
            list_incomplete(slices, true, {});
            list_incomplete(slices, false, absent);
        }
        if (has_all_slices) delays_.take_over(std::move(by_messages_));
        std::move(delays_).add_to(summary_.ranks);
        summary_.partial = collectives_.size();
        return std::move(summary_);
    }

private:
    /// The run, the set, the number or tag, and a message's sender and receiver.
    using Key = std::tuple<int, std::string, std::int64_t, int, int>;

    /// Sends that have met no receive yet, or the reverse.
    struct Unpaired {
        std::deque<Part> parts;
        bool are_sends = false;
    };

    static Key key_of(const Slice& slice) {
        const int rank = slice.process.rank;
        return {slice.process.run, slice.set_id.empty() ? slice.name + slice.set : slice.set_id, slice.number,
                slice.to >= 0 ? rank : slice.from, slice.from >= 0 ? rank : slice.to};
    }

    static void count(const Slice& slice, std::map<std::string, Tally>& tallies) {
        if (!slice.end) return;
        Tally& tally = tallies[slice.name];
        ++tally.calls;
        tally.seconds += *slice.end - slice.begin;
        tally.longest = std::max(tally.longest, *slice.end - slice.begin);
        tally.bytes += slice.bytes;
    }

    void take_operation(const Slice& slice) {
        if (!slice.end || !slice.error.empty()) return incomplete_[key_of(slice)].push_back(slice);
        const Part part{slice.process.rank, slice.begin, slice.until};
        count(slice, summary_.operations);
        if (slice.members > 0) gather(slice, part);
        if (slice.to >= 0 || slice.from >= 0) pair_up(slice, part);
    }

    void gather(const Slice& slice, const Part& part) {
        const auto entry = collectives_.try_emplace(key_of(slice)).first;
        entry->second.push_back(part);
        if (std::ssize(entry->second) < slice.members) return;
        delays_.charge_last(entry->second);
        collectives_.erase(entry);
    }

    void pair_up(const Slice& slice, const Part& part) {
        const auto entry = messages_.try_emplace(key_of(slice), Unpaired{{}, slice.to >= 0}).first;
        Unpaired& unpaired = entry->second;
        if (unpaired.are_sends == (slice.to >= 0)) return unpaired.parts.push_back(part);
        by_messages_.charge_last(std::array{unpaired.parts.front(), part});
        unpaired.parts.pop_front();
        if (unpaired.parts.empty()) messages_.erase(entry);
    }

    /// Lists the ranks on which one operation ended with an error, or else those on which it never ended.
    void list_incomplete(const std::vector<Slice>& slices, bool has_ended, const std::vector<int>& absent) {
        std::optional<IncompleteOperation> operation;
        for (const Slice& slice : slices) {
            if (slice.end.has_value() != has_ended) continue;
            if (!operation) operation = IncompleteOperation{slice, {}, absent};
            operation->ranks.push_back(slice.process.rank);
        }
        if (!operation) return;
        std::ranges::sort(operation->ranks);
        summary_.incomplete.emplace(operation->first.begin, *operation);
    }

    /// `slices` are those of one operation that failed or never ended. Returns the ranks that never began it.
    std::vector<int> charge_for_incomplete(const Key& key, const std::vector<Slice>& slices) {
        std::vector<Part> stuck;
        for (const Slice& slice : slices) stuck.push_back({slice.process.rank, slice.begin, slice.until});
        std::vector<Part> parts = stuck;
        if (const auto done = collectives_.extract(key))
            parts.insert(parts.end(), done.mapped().begin(), done.mapped().end());
        if (const auto done = messages_.find(key); done != messages_.end()) parts.push_back(done->second.parts.front());
        std::set<int> present;
        for (const Part& part : parts) present.insert(part.rank);

        std::vector<int> absent;
        for (const auto& [first, last] : needed_runs(slices.front())) {
            for (auto at = summary_.ranks.lower_bound(first); at != summary_.ranks.end() && at->first <= last; ++at) {
                if (present.contains(at->first)) continue;
                if (charges_ >= most_charges_for_absence) {
                    ++summary_.unexamined;
                    return {};
                }
                charges_ += stuck.size();
                absent.push_back(at->first);
            }
        }
        for (const int rank : absent) delays_.charge_absent(rank, stuck);
        if (absent.empty()) delays_.charge_last(parts);
        return absent;
    }

    Summary summary_;
    double first_ = std::numeric_limits<double>::infinity();
    double last_ = 0;
    std::map<Key, std::vector<Part>> collectives_;
    std::map<Key, Unpaired> messages_;
    std::map<Key, std::vector<Slice>> incomplete_;  // those that failed or never ended
    std::size_t charges_ = 0;                       // for absence
    Delays delays_;
    Delays by_messages_;
};

}  // namespace

Summary summarise(std::istream& file) {
    Summariser summariser;
    const Notices notices = read_trace(file, summariser);
    return std::move(summariser).finish(notices);
}

}  // namespace tutti::detail::summary
