// Compares every collective with a sequential reference. A failure names its seed and its case.
//
//   PROPERTY_SEED=7 meson test -C build --suite properties                            replays a seed
//   PROPERTY_SEED=100 PROPERTY_ROUNDS=20 meson test -C build --suite properties -t 0  tries more
#include <malloc.h>

#include <deque>

#include "job/properties/trial.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

ProcessSet set_of(const Job& job, const std::vector<int>& members) {
    if (!std::ranges::is_sorted(members)) return job.world.ordered_subset(members);
    return std::ssize(members) == job.size ? job.world : job.world.subset(members);
}

/// Runs `cases` with up to `window` of them in flight. Each rank awaits those in an order of its own.
void run_cases(const Job& job, std::span<const Case> cases, std::size_t window) {
    while (!cases.empty()) {
        const auto together = cases.first(std::min(window, cases.size()));
        cases = cases.subspan(together.size());
        std::deque<Trial> trials;
        for (const Case& call : together) {
            const ProcessSet set = set_of(job, call.members);
            if (set.included()) trials.emplace_back(set, call);
        }
        for (std::size_t turn = 0; turn < trials.size(); ++turn) {
            Trial& trial = trials[(turn + job.rank) % trials.size()];
            const std::string faults = trial.finish();
            REQUIRE_MESSAGE(faults.empty(), "on world rank ", job.rank, ": ", faults, "\n", describe(trial.call()));
        }
    }
}

/// Calls `test` with a job for each of `algorithms`, and each seed.
template <class Test>
void for_each_seed(std::span<const std::string> algorithms, Test test) {
    // Faulting in fresh pages for every case would take most of the time.
    ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
    ::mallopt(M_TRIM_THRESHOLD, 256 << 20);
    Random streams(0);
    for (const std::string& algorithm : algorithms) {
        const Job job({.algorithm = algorithm});
        const std::uint64_t stream = streams.bits();
        for (const std::uint64_t seed : seeds()) {
            INFO("PROPERTY_SEED=", seed, ", algorithm ", algorithm, ", ", job.size, " ranks");
            Random random(stream + seed);
            for (const Operation& operation : operations_under(algorithm)) test(job, random, operation);
        }
    }
}

/// The cases on the world at every edge up to `all_up_to` bytes, and at one in `rarity` of the larger ones.
std::vector<Case> edge_cases(const Job& job, Random& random, const Operation& operation, std::size_t all_up_to,
                             int rarity) {
    std::vector<Case> cases;
    for (const Size size : edge_sizes()) {
        if (size.bytes > all_up_to && !random.one_in(rarity)) continue;
        cases.push_back(draw_case(random, operation, ranks_below(job.size), size));
    }
    return cases;
}

}  // namespace

TEST_CASE("the automatic choice is right on each side of every threshold") {
    for_each_seed(std::array<std::string, 1>{"auto"}, [](const Job& job, Random& random, const Operation& operation) {
        const int rarity = operation.variant == Variant::plain && !operation.name.ends_with("scan") ? 1 : 4;
        run_cases(job, edge_cases(job, random, operation, 128 << 10, rarity), 1);
    });
}

TEST_CASE("every algorithm is right for any set, shape and size") {
    for_each_seed(algorithm_names(), [](const Job& job, Random& random, const Operation& operation) {
        std::vector<Case> cases = edge_cases(job, random, operation, 0, 12);
        for (int more = 0; more < 30; ++more) cases.push_back(draw_case(random, operation, job.size));
        run_cases(job, cases, 3);
    });
}

TEST_CASE("different operations on overlapping sets are right when in flight together") {
    const std::vector<Operation> operations = operations_under("auto");
    for_each_seed(std::array<std::string, 1>{"auto"}, [&](const Job& job, Random& random, const Operation& operation) {
        std::vector<Case> cases;
        for (const Operation& other : operations) {
            if (random.one_in(2)) continue;  // the other order of the two has its own chance
            cases.push_back(draw_case(random, operation, job.size));
            cases.push_back(draw_case(random, other, job.size));
        }
        run_cases(job, cases, 16);
    });
}
