// Counts and offsets that do not fit in 32 bits. Two ranks need about 9 GiB together.
#include "job/properties/trial.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;
using enum detail::Collective;

namespace {

constexpr std::size_t huge_count = (std::size_t{1} << 32) + 1'000'003;

void check_in_place(const Operation& operation, std::size_t count, std::vector<std::vector<std::size_t>> splits = {}) {
    const Job job({.timeout = std::chrono::minutes(10)});
    REQUIRE(job.size == 2);
    const Item item{.type = ElementType::uint8, .rows = count, .in_place = {true, true}};
    Trial trial(job.world, {operation, job.world.members(), {.root = 1}, {item}, std::move(splits)});
    CHECK(trial.finish() == "");
}

}  // namespace

TEST_CASE("an allreduce takes more than 2^32 elements") { check_in_place({"allreduce", allreduce}, huge_count); }

TEST_CASE("a broadcast takes more than 2^32 elements") { check_in_place({"broadcast", broadcast}, huge_count); }

TEST_CASE("an allgather's output may reach past 2^32") { check_in_place({"allgather", allgather}, huge_count / 2); }

TEST_CASE("a part of a ragged allgather may begin past 2^32") {
    check_in_place({"allgather_ragged", allgather, Variant::ragged_into}, 0, {{huge_count, huge_count}, {4099, 4099}});
}
