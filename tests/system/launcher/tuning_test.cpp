// `tutti bench --tune`, and jobs that load a table.
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "bootstrap/tuning_file.hpp"
#include "bootstrap/tuning_text.hpp"
#include "cli/bench/comparison.hpp"
#include "support/process.hpp"

using namespace tutti::test;

namespace tutti::detail {
namespace {

const Algorithm* allreduce_by(std::string_view name) { return find_algorithm(Collective::allreduce, name); }

/// `seconds(algorithm, round)` is the time of a call, on a machine whose speed swings from round to round.
Comparison comparison_at(std::size_t bytes, const std::vector<const Algorithm*>& all, const auto& seconds,
                         int rounds = Comparison::most_rounds) {
    Comparison comparison(bytes, *all.front(), std::span(all).subspan(1));
    for (int round = 0; round < rounds && !comparison.candidates().empty(); ++round) {
        std::vector<double> times;
        for (const Algorithm* candidate : comparison.candidates())
            times.push_back(seconds(candidate, round) * (1 + round % 3));
        comparison.add_round(times);
    }
    return comparison;
}

/// The built-in choice is `direct`, which takes one second.
Comparison comparison_at(std::size_t bytes, double ring, double star) {
    return comparison_at(bytes, {allreduce_by("direct"), allreduce_by("ring"), allreduce_by("star")},
                         [&](const Algorithm* candidate, int /*round*/) {
                             if (candidate->name == "direct") return 1.0;
                             return candidate->name == "ring" ? ring : star;
                         });
}

std::vector<TuningRule> rules_from(const std::vector<Comparison>& comparisons, bool is_open_ended = false) {
    std::vector<TuningRule> rules;
    for (const TunedRule& tuned : tuned_rules_of(comparisons, is_open_ended)) rules.push_back(tuned.rule);
    return rules;
}

struct Tables {
    Tables() { REQUIRE(::mkdtemp(folder.data()) != nullptr); }
    Tables(const Tables&) = delete;
    ~Tables() {
        std::error_code ignored;
        std::filesystem::remove_all(folder, ignored);
    }

    /// It has the rule whether or not this machine is crowded.
    void write(const std::string& name, const std::string& shape, const std::string& rule) const {
        std::ofstream(folder + '/' + name) << "tutti-tuning 1\nshape " << shape << '\n'
                                           << rule << "\nshape " << shape << " crowded\n"
                                           << rule;
    }

    Outcome here(const std::string& script) const { return shell("cd '" + folder + "' && " + script); }

    /// Digests of a small and a large sum, which differ with the order of the additions.
    test::Words sums(const std::string& variables, const std::string& launch = "-n 3") const {
        const Outcome outcome = here(variables + " $TUTTI run " + launch + " '" TROUBLED_RANK "' sums");
        REQUIRE_MESSAGE(lines(outcome.out).size() == 2, outcome.error);
        CHECK(outcome.status == 0);
        return lines(outcome.out);
    }

    std::string folder = std::filesystem::temp_directory_path() / "tutti-tables-XXXXXX";
};

TEST_CASE("the built-in choice stands unless another beats it clearly and steadily") {
    CHECK(comparison_at(8, 0.8, 0.5).winner() == allreduce_by("star"));
    CHECK(comparison_at(8, 0.8, 0.5).gain_of(*allreduce_by("star")) == doctest::Approx(2));
    CHECK(comparison_at(8, 0.95, 1).winner() == nullptr);

    const std::vector pair{allreduce_by("direct"), allreduce_by("ring")};
    const auto slow_every = [](int period) {
        return [period](const Algorithm* candidate, int round) {
            return candidate->name == "ring" && round % period != 1 ? 0.5 : 1;
        };
    };
    CHECK(comparison_at(8, pair, slow_every(8)).winner() == allreduce_by("ring"));
    CHECK(comparison_at(8, pair, slow_every(4)).winner() == nullptr);
    CHECK(comparison_at(8, pair, slow_every(1), 7).winner() == allreduce_by("ring"));
    CHECK(comparison_at(8, pair, slow_every(1), 6).winner() == nullptr);
    CHECK_FALSE(comparison_at(8, pair, slow_every(1), 6).is_decided());
}

TEST_CASE("an algorithm that cannot win any more gets no more turns") {
    int turns = 0;
    const auto seconds = [&](const Algorithm* candidate, int /*round*/) {
        turns += candidate->name == "star" ? 1 : 0;
        return candidate->name == "ring" ? 0.5 : 1;
    };
    const Comparison comparison =
        comparison_at(8, {allreduce_by("direct"), allreduce_by("star"), allreduce_by("ring")}, seconds);
    CHECK(turns == 3);
    CHECK(comparison.winner() == allreduce_by("ring"));
}

TEST_CASE("neighbouring sizes with one winner make one rule") {
    const std::vector comparisons{comparison_at(8, 1, 0.5), comparison_at(16, 0.49, 0.5), comparison_at(32, 1, 1),
                                  comparison_at(64, 0.5, 1), comparison_at(128, 0.5, 1)};
    CHECK(rules_from(comparisons) ==
          std::vector<TuningRule>{{allreduce_by("star"), 0, 24}, {allreduce_by("ring"), 48, 192}});
    CHECK(rules_from(comparisons, true).back().below == no_size_limit);
    CHECK(rules_from({comparison_at(4096, 0.5, 1)}) == std::vector<TuningRule>{{allreduce_by("ring"), 3072, 6144}});
}

TEST_CASE("alltoall gets one rule for all sizes, and none for an algorithm that is slow at some") {
    const Algorithm* const pairwise = find_algorithm(Collective::alltoall, "pairwise");
    const auto at = [&](std::size_t bytes, double seconds) {
        return comparison_at(
            bytes, {find_algorithm(Collective::alltoall, "direct"), pairwise},
            [&](const Algorithm* candidate, int /*round*/) { return candidate == pairwise ? seconds : 1; });
    };
    CHECK(rules_from({at(8, 1), at(16, 0.5), at(32, 0.5)}) == std::vector<TuningRule>{{pairwise, 0, no_size_limit}});
    CHECK(rules_from({at(8, 2), at(16, 0.5), at(32, 0.5)}).empty());
    CHECK(rules_from({at(8, 1), at(16, 1), at(32, 0.5)}).empty());
}

TEST_CASE_FIXTURE(Tables, "a table changes the algorithm that runs, at its sizes and for its shape") {
    const test::Words usual = sums("");
    const std::string other = sums("TUTTI_ALGORITHM=ring")[1] != usual[1] ? "ring" : "star";
    const test::Words forced = sums("TUTTI_ALGORITHM=" + other);
    REQUIRE(forced[1] != usual[1]);

    write("large", "1x3", "allreduce 8K max " + other);
    CHECK(sums("TUTTI_TUNING=large") == test::Words{usual[0], forced[1]});
    CHECK(sums("TUTTI_TUNING=large TUTTI_HIERARCHICAL=0") == usual);
    write("elsewhere", "1x2 1x1", "allreduce 0 max " + other);
    CHECK(sums("TUTTI_TUNING=elsewhere") == usual);
    const std::string warning = here("TUTTI_TUNING=elsewhere $TUTTI run -n 3 '" TROUBLED_RANK "' sums").error;
    CHECK(warning.find("the tuning table has no `shape 1x3") != std::string::npos);
    CHECK(sums("TUTTI_TUNING=elsewhere", "-n 3 --virtual-hosts 1,2") == forced);
    CHECK(sums("TUTTI_TUNING=large TUTTI_INTERFACE=lo", "--ssh \"'" PRETEND_SSH "'\" --hosts a:1,b:2")[1] == forced[1]);
}

TEST_CASE_FIXTURE(Tables, "all ranks follow the table of rank 0") {
    write("table0", "1x3", "allreduce 0 max ring");
    write("table1", "1x3", "allreduce 0 max star");
    CHECK(sums("", R"(-n 3 sh -c 'TUTTI_TUNING=table$TUTTI_RANK exec "$0" "$@"')") == sums("TUTTI_ALGORITHM=ring"));

    const Outcome partly = here(
        R"($TUTTI run -n 2 sh -c '[ $TUTTI_RANK = 0 ] || export TUTTI_TUNING=table1; exec "$0"' ')" TROUBLED_RANK "'");
    CHECK(partly.status == 1);
    CHECK(contains(partly.error, "the setting `tuning` is not set on rank 0 but set on rank 1"));
}

TEST_CASE_FIXTURE(Tables, "a job does not start with a bad table") {
    for (const std::string launch : {"", "$TUTTI run -n 2"}) {
        const Outcome outcome = here("TUTTI_TUNING=missing " + launch + " '" TROUBLED_RANK "'");
        CHECK(outcome.status == 1);
        CHECK(contains(outcome.error, "cannot read the tuning table \"missing\": No such file"));
    }
}

TEST_CASE_FIXTURE(Tables, "the tuner replaces what it has measured, and a job loads the table") {
    std::ofstream(folder + "/table") << "tutti-tuning 1\nshape 9x9\nbarrier 0 max star # mine\n"
                                        "shape 1x3\nallreduce 1G max star\nshape 1x3 crowded\nallreduce 1G max star\n";
    const Outcome outcome = here(
        "HWLOC_SYNTHETIC='l3:1(size=6291456) l2:1024(size=262144) core:1 pu:1' "
        "$TUTTI run -n 3 $TUTTI bench --tune table --seconds 20 -b 48 -e 48");
    REQUIRE_MESSAGE(outcome.status == 0, outcome.error);
    CHECK(contains(outcome.out, "A rank has 256 KiB of cache to itself, and a share of 2048 KiB"));
    for (const char* name : {"allreduce", "reduce_scatter", "broadcast", "scatter", "alltoall", "barrier"})
        CHECK(contains(outcome.out, name));

    const std::string text = read_tuning_file(folder + "/table");
    CHECK(contains(text, "shape 9x9\nbarrier 0 max star # mine\n"));
    CHECK(std::ranges::count(lines(text), "allreduce 1G max star") == 1);
    for (const std::string& line : lines(outcome.out)) CHECK((line.starts_with('#') || contains(text, line + '\n')));
    sums("TUTTI_TUNING=table");
}

TEST_CASE_FIXTURE(Tables, "the tuner refuses before it measures") {
    std::ofstream(folder + "/notes") << "my notes\n";
    for (const auto& [flags, cause] : std::initializer_list<std::pair<std::string, std::string>>{
             {"--tune notes", "line 1: a tuning table starts with"},
             {"--tune missing/table", "cannot write the tuning table"},
             {"--tune table allreduce,sendrecv", "sendrecv has no choice of algorithms"},
             {"--tune table --csv", "--tune does not go with --csv"},
             {"allreduce,gather", "only --tune takes several collectives"}}) {
        const Outcome outcome = here("$TUTTI run -n 2 $TUTTI bench " + flags);
        CHECK(outcome.status == 2);
        CHECK(outcome.out.empty());
        CHECK_MESSAGE(contains(outcome.error, cause), outcome.error);
    }
    CHECK(contains(here("$TUTTI bench --tune table").error, "--tune needs several ranks"));
    CHECK(here("ls; cat notes").out == "notes\nmy notes\n");
}

}  // namespace
}  // namespace tutti::detail
