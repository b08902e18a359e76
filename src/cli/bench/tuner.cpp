#include "cli/bench/tuner.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>

#include "api/cli_hooks.hpp"
#include "base/text.hpp"
#include "bootstrap/tuning_file.hpp"
#include "bootstrap/tuning_text.hpp"
#include "cli/bench/tournament.hpp"

namespace tutti::detail {

namespace {

std::vector<Collective> collective_of_each_algorithm(const BenchCollective& wanted) {
    std::vector<Collective> found;
    for (const Algorithm& algorithm : algorithms()) {
        if (collective_name(algorithm.collective) == wanted.name) found.push_back(algorithm.collective);
    }
    return found;
}

std::vector<Ladder> ladders_for(const TuningRequest& request, const Sweep& sweep) {
    std::vector<Ladder> ladders;
    for (const BenchCollective& collective : bench_collectives()) {
        const bool is_named = std::ranges::count(request.collectives, collective.name, &BenchCollective::name) > 0;
        if (!can_be_tuned(collective) || (!is_named && !request.collectives.empty())) continue;
        ladders.push_back({collective_of_each_algorithm(collective).front(), sweep});
        ladders.back().sweep.collective = collective;
        if (!collective.moves_data) ladders.back().sweep.sizes = {0};
    }
    return ladders;
}

/// Beyond a few segments, more of them change nothing, unless the built-in choice knows better.
bool stands_for_larger_sizes(const Ladder& ladder, const ProcessSet& set) {
    constexpr std::size_t many_segments = 8 * max_segment_bytes;
    constexpr std::size_t huge = std::size_t{1} << 40;
    const Contest& last = ladder.contests.back();
    return last.bytes() * blocks_in(ladder.sweep.collective, set) >= many_segments &&
           &select_algorithm(ladder.collective, cli_hooks::topology_of(set), huge) == &last.built_in();
}

std::string finding_text(const Finding& finding) {
    const std::string least = fmt::format("{:.2f}", finding.least_gain);
    const std::string most = fmt::format("{:.2f}", finding.most_gain);
    return fmt::format("{:<49} # {} times as fast", rule_text(finding.rule),
                       least == most ? least : least + " to " + most);
}

void print_heading(const ProcessSet& set, int seconds) {
    const Caches& caches = cli_hooks::topology_of(set).caches;
    fmt::print("# Tuning for up to {} s. A rank has {} KiB of cache to itself, and a share of {} KiB.\n{}\n", seconds,
               caches.own >> 10, caches.share >> 10, shape_text(cli_hooks::shape_of(set)));
    std::fflush(stdout);
}

/// A collective that was measured at no size keeps the rules that it has.
void publish(const ProcessSet& set, const std::vector<Ladder>& ladders, const std::string& path) {
    std::vector<Collective> measured;
    std::vector<std::string> lines;
    for (const Ladder& ladder : ladders) {
        const std::string_view name = ladder.sweep.collective.name;
        if (ladder.contests.empty()) {
            fmt::print("# {}: not measured; give {}\n", name, ladder.is_cut_short ? "more --seconds" : "a larger -e");
            continue;
        }
        measured.push_back(ladder.collective);
        const std::vector<Finding> findings = findings_of(ladder.contests, stands_for_larger_sizes(ladder, set));
        for (const Finding& finding : findings) fmt::print("{}\n", lines.emplace_back(finding_text(finding)));
        if (findings.empty()) fmt::print("# {}: nothing beats the built-in choice\n", name);
        if (ladder.is_cut_short) {
            fmt::print("# {}: not measured beyond {}; give more --seconds\n", name,
                       size_text(ladder.contests.back().bytes()));
        }
    }
    // It is read again, since another job may have tuned into it meanwhile.
    write_tuning_file(path, with_rules(read_tuning_file_if_any(path), path, cli_hooks::shape_of(set), measured, lines));
    fmt::print("# Jobs use the table if TUTTI_TUNING is {}.\n", quote(path));
}

/// Null if a table can be written there.
std::exception_ptr find_objection(const ProcessSet& set, const std::string& path) {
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
    const std::exception_ptr objection = is_first ? find_objection(set, request.path) : nullptr;
    const bool has_objection = objection != nullptr;
    const bool is_refused = co_await set.broadcast_value(has_objection);
    if (objection) std::rethrow_exception(objection);
    if (is_refused) co_return;

    if (is_first) print_heading(set, request.seconds);
    std::vector<Ladder> ladders = ladders_for(request, sweep);
    co_await hold_tournament(set, ladders, request.seconds);
    if (is_first) publish(set, ladders, request.path);
}

}  // namespace tutti::detail
