// Which cores the ranks of jobs that share a machine get.
#include "launcher/binding.hpp"

#include <doctest/doctest.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <set>
#include <sstream>

#include "support/process.hpp"
#include "support/skip.hpp"

using namespace tutti::test;
using tutti::detail::Binding;

namespace {

using ProcessorSets = std::vector<tutti::detail::Processors>;

struct FourCores {
    FourCores() { REQUIRE(::mkdtemp(folder.data()) != nullptr); }
    FourCores(const FourCores&) = delete;
    ~FourCores() { ::rmdir(folder.c_str()); }

    const ProcessorSets cores{{0, 4}, {1, 5}, {2, 6}, {3, 7}};
    std::string folder = std::filesystem::temp_directory_path() / "tutti-binding-XXXXXX";
};

std::set<int> own_processors() {
    cpu_set_t mask;
    tutti::detail::checked(::sched_getaffinity(0, sizeof mask, &mask), "read the affinity mask");
    std::set<int> processors;
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
        if (CPU_ISSET(processor, &mask)) processors.insert(processor);
    }
    return processors;
}

/// From a list such as "0-2,5".
std::set<int> processors_in(const std::string& list) {
    std::set<int> processors;
    std::istringstream stream(list);
    for (std::string range; std::getline(stream, range, ',');) {
        const int last = std::stoi(range.substr(range.find('-') + 1));
        for (int processor = std::stoi(range); processor <= last; ++processor) processors.insert(processor);
    }
    return processors;
}

void check_bound(const std::string& one, const std::string& other) {
    std::set<int> first = processors_in(one);
    std::set<int> second = processors_in(other);
    CHECK(first.size() + second.size() == own_processors().size());
    first.merge(second);
    CHECK(first == own_processors());
}

constexpr const char* print_processors = "grep Cpus_allowed_list /proc/self/status | cut -f2";

/// With a /sys of its own, `script` does not see the jobs of other tests.
Outcome out_of_sight(const std::string& script) {
    return run({"unshare", "--map-root-user", "--net", "--mount", "sh", "-ec", "mount -t sysfs sysfs /sys;" + script,
                print_processors});
}

}  // namespace

TEST_CASE_FIXTURE(FourCores, "a job alone gets all cores, or their hardware threads if it has more ranks") {
    CHECK(Binding(cores, 2, folder).shares() == ProcessorSets{{0, 4, 1, 5}, {2, 6, 3, 7}});
    CHECK(Binding(cores, 4, folder).shares() == cores);
    CHECK(Binding(cores, 8, folder).shares() == ProcessorSets{{0}, {4}, {1}, {5}, {2}, {6}, {3}, {7}});
    CHECK(Binding(cores, 9, folder).shares().empty());
    CHECK(Binding(cores, 4, "/no/such/folder").shares() == cores);
}

TEST_CASE_FIXTURE(FourCores, "a job gets the cores that others leave, and is not bound if they are too few") {
    std::optional<Binding> first(std::in_place, std::span(cores).first(2), 2, folder);
    CHECK(Binding(cores, 5, folder).shares().empty());
    const Binding second(cores, 2, folder);
    CHECK(second.shares() == ProcessorSets{{2, 6}, {3, 7}});
    CHECK(Binding(cores, 2, folder).shares().empty());
    first.reset();
    CHECK(Binding(cores, 2, folder).shares() == ProcessorSets{{0, 4}, {1, 5}});
    CHECK(std::filesystem::is_empty(folder));
}

TEST_CASE("ranks get disjoint shares of the launcher's processors, unless another job has those") {
    SKIP_IF(own_processors().size() < 2 || out_of_sight("true").status != 0);
    // The first job reports, and runs until the second has ended. The third starts after both.
    const Words lists = lines(out_of_sight(R"(cue=$(mktemp); trap 'rm -f $cue' EXIT
        $TUTTI run -n 2 sh -c "$0; while [ -e $cue ]; do sleep 0.02; done" |
            { head -n 2; $TUTTI run -n 2 sh -c "$0"; rm $cue; }
        $TUTTI run -n 2 sh -c "$0")")
                                  .out);
    REQUIRE(lists.size() == 6);
    check_bound(lists[0], lists[1]);
    CHECK(processors_in(lists[2]) == own_processors());
    CHECK(processors_in(lists[3]) == own_processors());
    check_bound(lists[4], lists[5]);
}

TEST_CASE("--no-bind leaves ranks unbound") {
    const Words lists = lines(run(job({"-n", "2", "--no-bind"}, print_processors)).out);
    REQUIRE(lists.size() == 2);
    for (const std::string& list : lists) CHECK(processors_in(list) == own_processors());
}

TEST_CASE("ranks that outnumber the launcher's processors share them, and take no others") {
    const std::string last = std::to_string(*own_processors().rbegin());
    Words words = job({"-n", "2"}, print_processors);
    words.insert(words.begin(), {"taskset", "-c", last});
    CHECK(lines(run(words).out) == Words{last, last});
}
