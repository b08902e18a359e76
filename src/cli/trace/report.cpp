#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "cli/trace/summary.hpp"

namespace tutti::detail::summary {

namespace {

/// Text from the file, made fit for a terminal.
std::string shown(const std::string& text) {
    const std::string quoted = quote(text);
    const auto harmless = std::ranges::count(text, '"') + std::ranges::count(text, '\\');
    return !text.empty() && std::ssize(quoted) == std::ssize(text) + harmless + 2 ? text : quoted;
}

/// The `rows` entries with the largest `weight`, in falling order.
template <class Key, class Value>
std::vector<std::pair<Key, Value>> heaviest(const std::map<Key, Value>& all, std::size_t rows, double Value::* weight) {
    std::vector<std::pair<Key, Value>> sorted(all.begin(), all.end());
    std::ranges::sort(sorted, {}, [&](const auto& entry) { return std::pair(-(entry.second.*weight), entry.first); });
    sorted.resize(std::min(rows, sorted.size()));
    return sorted;
}

std::string rest_text(std::size_t count, std::size_t rows) {
    return count > rows ? fmt::format("... and {} more\n", count - rows) : "";
}

std::string tally_table(std::string_view title, const std::map<std::string, Tally>& tallies, std::size_t rows) {
    if (tallies.empty()) return {};
    const bool has_bytes = std::ranges::any_of(tallies, [](const auto& entry) { return entry.second.bytes > 0; });
    std::string text = fmt::format("\n{:>10} {:>10} {:>10} {:>10} {:>10} {:>8}  {}\n", "calls", "time", "mean",
                                   "longest", has_bytes ? "mean size" : "", has_bytes ? "GB/s" : "", title);
    for (const auto& [name, tally] : heaviest(tallies, rows, &Tally::seconds)) {
        const auto calls = static_cast<double>(tally.calls);
        const bool has_rate = tally.bytes > 0 && tally.seconds > 0;
        text += fmt::format("{:>10} {:>10} {:>10} {:>10} {:>10} {:>8}  {}\n", tally.calls, seconds_text(tally.seconds),
                            seconds_text(tally.seconds / calls), seconds_text(tally.longest),
                            has_rate ? amount_text(tally.bytes / calls) : "",
                            has_rate ? fmt::format("{:.3f}", tally.bytes / tally.seconds / 1e9) : "", shown(name));
    }
    return text + rest_text(tallies.size(), rows);
}

/// A rank that comes late may only pass on another's delay, but then it has waited itself. So those are named that have
/// come late, and waited least.
std::string straggler_text(const Summary& summary) {
    constexpr double noticeable_share = 0.02;
    const double noticeable = noticeable_share * summary.seconds;
    double least = summary.seconds;
    double most = 0;
    for (const auto& [rank, tally] : summary.ranks) {
        if (tally.caused > noticeable) least = std::min(least, tally.waited);
        most = std::max(most, tally.waited);
    }
    if (most - least <= std::max(noticeable, most / 4)) return "No rank stands out in keeping the others waiting.\n";

    std::vector<int> slow;
    std::vector<double> extra;
    for (const auto& [rank, tally] : summary.ranks) {
        if (tally.waited >= least + (most - least) / 4) {
            extra.push_back(tally.waited - least);
        } else if (tally.caused > 0) {
            slow.push_back(rank);
        }
    }
    return fmt::format("The others wait for {}: {} each, on average.\n", ranks_text(slow),
                       seconds_text(std::reduce(extra.begin(), extra.end()) / static_cast<double>(extra.size())));
}

std::string rank_table(const Summary& summary, std::size_t rows) {
    if (summary.ranks.size() < 2) return {};
    std::string text =
        fmt::format("\n{:>10} {:>10} {:>10} {:>21}\n", "rank", "waited", "came last", "made others wait");
    for (const auto& [rank, tally] : heaviest(summary.ranks, rows, &RankTally::caused)) {
        text += fmt::format("{:>10} {:>10} {:>10} {:>21}\n", rank, seconds_text(tally.waited), tally.came_last,
                            seconds_text(tally.caused));
    }
    return text + rest_text(summary.ranks.size(), rows) + "\n" + straggler_text(summary);
}

std::string incomplete_text(const IncompleteOperation& operation) {
    const Slice& slice = operation.first;
    if (slice.end) return fmt::format("Failed on {}: {}\n", ranks_text(operation.ranks), shown(slice.error));
    std::string which = slice.members > 0 ? fmt::format(" #{}", slice.number) : "";
    if (slice.to >= 0) which = fmt::format(" to rank {} with tag {}", slice.to, slice.number);
    if (slice.from >= 0) which = fmt::format(" from rank {} with tag {}", slice.from, slice.number);
    const std::string absent =
        operation.absent.empty() ? "" : fmt::format(", which {} never began", ranks_text(operation.absent));
    return fmt::format("Unfinished on {}: {}{} on {{{}}} ({}){}\n", ranks_text(operation.ranks), shown(slice.name),
                       which, shown(slice.set), shown(slice.place), absent);
}

std::string open_span_text(const Summary& summary, std::size_t rows) {
    std::string text;
    std::size_t count = 0;
    for (const auto& [name, ranks] : summary.open_spans) {
        if (count++ == rows) break;
        text +=
            fmt::format("Still in the span {}: {}\n", quote(name), ranks_text(std::vector(ranks.begin(), ranks.end())));
    }
    return text + rest_text(summary.open_spans.size(), rows);
}

std::string caveats(const Summary& summary) {
    const Notices& notices = summary.notices;
    std::string text;
    if (notices.dropped > 0)
        text += fmt::format("{:.0f} slices are missing: they came faster than they were written.\n", notices.dropped);
    if (summary.partial > 0)
        text +=
            fmt::format("Collectives that lack a member's slice, and are charged to nobody: {}.\n", summary.partial);
    if (summary.unexamined > 0)
        text += fmt::format(
            "Incomplete operations whose missing ranks are neither listed nor charged, because the limit of "
            "about a million charges for absence was reached, starting with the earliest operation: {}.\n",
            summary.unexamined);
    if (notices.is_full) text += "The job went on after the file was full.\n";
    if (notices.is_cut_off) text += "The file is cut off or damaged; this is what comes before that.\n";
    return text;
}

}  // namespace

std::string report(const Summary& summary, std::size_t rows) {
    const std::size_t ranks = summary.ranks.size();
    std::string text = fmt::format("{} rank{}, {}. Calls and times are summed over the ranks.\n", ranks,
                                   ranks == 1 ? "" : "s", seconds_text(summary.seconds));
    text += caveats(summary) + tally_table("operation", summary.operations, rows) +
            tally_table("phase", summary.phases, rows) + tally_table("span", summary.spans, rows) +
            rank_table(summary, rows);
    if (!summary.incomplete.empty() || !summary.open_spans.empty()) text += "\n";
    for (std::size_t count = 0; const auto& [begin, operation] : summary.incomplete) {
        if (count++ < rows) text += incomplete_text(operation);
    }
    return text + rest_text(summary.incomplete.size(), rows) + open_span_text(summary, rows);
}

}  // namespace tutti::detail::summary
