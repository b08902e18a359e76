#include "cli/bench/tuner.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>

#include "api/cli_hooks.hpp"
#include "base/text.hpp"
#include "bootstrap/tuning_file.hpp"
#include "bootstrap/tuning_text.hpp"
#include "cli/bench/tuning_run.hpp"

namespace tutti::detail {

namespace {

std::vector<Collective> collective_of_each_algorithm(const BenchCollective& wanted) {
    std::vector<Collective> found;
    for (const Algorithm& algorithm : algorithms()) {
        if (collective_name(algorithm.collective) == wanted.name) found.push_back(algorithm.collective);
    }
    return found;
}

std::vector<SizeSeries> series_for(const TuningRequest& request, const Sweep& sweep) {
    std::vector<SizeSeries> all_series;
    for (const BenchCollective& collective : bench_collectives()) {
        const bool is_named = std::ranges::count(request.collectives, collective.name, &BenchCollective::name) > 0;
        if (!can_be_tuned(collective) || (!is_named && !request.collectives.empty())) continue;
        all_series.push_back({collective_of_each_algorithm(collective).front(), sweep});
        all_series.back().sweep.collective = collective;
        if (!collective.moves_data) all_series.back().sweep.sizes = {0};
    }
    return all_series;
}

/// Beyond a few segments, more of them change nothing, unless the built-in choice knows better.
bool stands_for_larger_sizes(const SizeSeries& series, const ProcessSet& set) {
    constexpr std::size_t many_segments = 8 * max_segment_bytes;
    constexpr std::size_t huge = std::size_t{1} << 40;
    const Comparison& last = series.comparisons.back();
    return last.bytes() * blocks_in(series.sweep.collective, set) >= many_segments &&
           &select_algorithm(series.collective, cli_hooks::topology_of(set), huge) == &last.built_in();
}

std::string tuned_rule_text(const TunedRule& tuned) {
    const std::string least = fmt::format("{:.2f}", tuned.least_gain);
    const std::string most = fmt::format("{:.2f}", tuned.most_gain);
    return fmt::format("{:<49} # {} times as fast", rule_text(tuned.rule),
                       least == most ? least : least + " to " + most);
}

void print_heading(const ProcessSet& set, int seconds) {
    const Caches& caches = cli_hooks::topology_of(set).caches;
    fmt::print("# Tuning for up to {} s. A rank has {} KiB of cache to itself, and a share of {} KiB.\n{}\n", seconds,
               caches.own >> 10, caches.share >> 10, shape_text(cli_hooks::shape_of(set)));
    std::fflush(stdout);
}

/// A collective that was measured at no size keeps the rules that it has.
void publish(const ProcessSet& set, const std::vector<SizeSeries>& all_series, const std::string& path) {
    std::vector<Collective> measured;
    std::vector<std::string> lines;
    for (const SizeSeries& series : all_series) {
        const std::string_view name = series.sweep.collective.name;
        if (series.comparisons.empty()) {
            fmt::print("# {}: not measured; give {}\n", name, series.is_cut_short ? "more --seconds" : "a larger -e");
            continue;
        }
        measured.push_back(series.collective);
        const std::vector<TunedRule> tuned_rules =
            tuned_rules_of(series.comparisons, stands_for_larger_sizes(series, set));
        for (const TunedRule& tuned : tuned_rules) fmt::print("{}\n", lines.emplace_back(tuned_rule_text(tuned)));
        if (tuned_rules.empty()) fmt::print("# {}: nothing beats the built-in choice\n", name);
        if (series.is_cut_short) {
            fmt::print("# {}: not measured beyond {}; give more --seconds\n", name,
                       size_text(series.comparisons.back().bytes()));
        }
    }
    // It is read again, since another job may have tuned into it meanwhile.
    write_tuning_file(path, with_rules(read_tuning_file_if_any(path), path, cli_hooks::shape_of(set), measured, lines));
    fmt::print("# Jobs use the table if TUTTI_TUNING is {}.\n", quote(path));
}

/// Null if a table can be written there.
std::exception_ptr find_file_error(const ProcessSet& set, const std::string& path) {
    try {
        with_rules(read_tuning_file_if_any(path), path, cli_hooks::shape_of(set), {}, {});
        require_writable_tuning_file(path);
        return nullptr;
    } catch (const Error&) {
        return std::current_exception();
    }
}

}  // namespace

bool can_be_tuned(const BenchCollective& collective) { return collective_of_each_algorithm(collective).size() > 1; }

Task<> tune(ProcessSet set, const TuningRequest& request, const Sweep& sweep) {
    const bool is_first = set.rank() == 0;
    const std::exception_ptr file_error = is_first ? find_file_error(set, request.path) : nullptr;
    const bool has_file_error = file_error != nullptr;
    const bool is_refused = co_await set.broadcast_value(has_file_error);
    if (file_error) std::rethrow_exception(file_error);
    if (is_refused) co_return;

    if (is_first) print_heading(set, request.seconds);
    std::vector<SizeSeries> all_series = series_for(request, sweep);
    co_await compare_algorithms(set, all_series, request.seconds);
    if (is_first) publish(set, all_series, request.path);
}

}  // namespace tutti::detail
