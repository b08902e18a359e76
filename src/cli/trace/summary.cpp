#include "cli/trace/summary.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <span>
#include <tuple>

namespace tutti::detail::summary {

namespace {

/// One rank's part in an operation.
struct Part {
    int rank = 0;
    double begin = 0;
    double end = 0;
};

/// Charges the last to begin with the time that the others spent in the operation until then.
void charge_last(std::span<const Part> parts, std::map<int, RankTally>& ranks) {
    const Part& last = *std::ranges::max_element(parts, {}, &Part::begin);
    double waited = 0;
    for (const Part& part : parts) {
        if (part.end > last.begin) waited += last.begin - part.begin;
    }
    if (waited <= 0) return;
    ++ranks[last.rank].came_last;
    ranks[last.rank].caused += waited;
}

class Summariser final : public SliceSink {
public:
    void on_process(TracedRank process) override { summary_.ranks[process.rank]; }

    void on_slice(const Slice& slice) override {
        first_ = std::min(first_, slice.begin);
        last_ = std::max(last_, slice.end.value_or(slice.begin));
        if (slice.category == trace_category::wait) {
            summary_.ranks[slice.process.rank].waited += slice.end.value_or(last_) - slice.begin;
        } else if (slice.category == trace_category::operation) {
            take_operation(slice);
        } else {
            count(slice, slice.category == trace_category::phase ? summary_.phases : summary_.spans);
        }
    }

    Summary finish(const Notices& notices) && {
        summary_.notices = notices;
        summary_.seconds = std::max(0.0, last_ - first_);
        for (auto& [key, mishap] : mishaps_) {
            std::ranges::sort(mishap.ranks);
            summary_.mishaps.push_back(std::move(mishap));
        }
        std::ranges::stable_sort(summary_.mishaps, {}, [](const Mishap& mishap) { return mishap.first.begin; });
        // Messages pair up by their order, so one that is missing would mismatch all later ones.
        if (notices.dropped > 0) by_messages_.clear();
        for (const auto& [rank, tally] : by_messages_) {
            summary_.ranks[rank].came_last += tally.came_last;
            summary_.ranks[rank].caused += tally.caused;
        }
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
        if (!slice.end || !slice.error.empty()) {
            Mishap& mishap = mishaps_.try_emplace({key_of(slice), !slice.end}, Mishap{slice, {}}).first->second;
            return mishap.ranks.push_back(slice.process.rank);
        }
        count(slice, summary_.operations);
        const Part part{slice.process.rank, slice.begin, *slice.end};
        if (slice.members > 0) gather(slice, part);
        if (slice.to >= 0 || slice.from >= 0) pair_up(slice, part);
    }

    void gather(const Slice& slice, const Part& part) {
        const auto entry = collectives_.try_emplace(key_of(slice)).first;
        entry->second.push_back(part);
        if (std::ssize(entry->second) < slice.members) return;
        charge_last(entry->second, summary_.ranks);
        collectives_.erase(entry);
    }

    void pair_up(const Slice& slice, const Part& part) {
        const auto entry = messages_.try_emplace(key_of(slice), Unpaired{{}, slice.to >= 0}).first;
        Unpaired& unpaired = entry->second;
        if (unpaired.are_sends == (slice.to >= 0)) return unpaired.parts.push_back(part);
        charge_last(std::array{unpaired.parts.front(), part}, by_messages_);
        unpaired.parts.pop_front();
        if (unpaired.parts.empty()) messages_.erase(entry);
    }

    Summary summary_;
    double first_ = std::numeric_limits<double>::infinity();
    double last_ = 0;
    std::map<Key, std::vector<Part>> collectives_;
    std::map<Key, Unpaired> messages_;
    std::map<int, RankTally> by_messages_;
    std::map<std::pair<Key, bool>, Mishap> mishaps_;
};

}  // namespace

Summary summarise(std::istream& file) {
    Summariser summariser;
    const Notices notices = read_trace(file, summariser);
    return std::move(summariser).finish(notices);
}

}  // namespace tutti::detail::summary
