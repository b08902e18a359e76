#include "actors/sets/final_records.hpp"

#include <doctest/doctest.h>

#include <string>

using namespace tutti::detail;

TEST_CASE("the records of any number of sets fit into one message") {
    constexpr SetId sets = 100;
    const CallRecord call{.operation = "broadcast", .name = std::string(1 << 20, 'n'), .fields = {{"root", "0"}}};
    FinalRecords records;
    for (SetId set = 0; set < sets; ++set) records.add({set, {0, 1}, 1, {call}});
    const std::size_t unchecked = records.unchecked();
    const Leave leave{std::move(records).take()};
    CHECK(encode(leave).size() <= largest_body);

    REQUIRE(leave.sets.size() == sets);
    REQUIRE(unchecked > 0);
    CHECK(leave.sets.front().calls.at(0).fields == call.fields);
    CHECK(leave.sets.at(sets - unchecked - 1).calls.at(0).fields.empty());
    CHECK(leave.sets.at(sets - unchecked).calls.empty());
    CHECK(leave.sets.back().begun == 1);
}
