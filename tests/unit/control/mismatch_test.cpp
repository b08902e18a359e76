#include "control/coordinator/mismatch.hpp"

#include <numeric>

#include "unit/control/checks.hpp"

using namespace tutti;
using namespace tutti::detail;

namespace {

/// Members that agreed up to #40, and whose #41 the test changes.
class Members {
public:
    explicit Members(int size) : members_(size) {
        std::iota(members_.begin(), members_.end(), 0);
        const CallRecord call{41, 1, "allreduce", "bias", {{"type", "float32"}, {"count", "300"}}, "train.cpp:88"};
        records_.assign(size, {.begun = 42, .calls = {{.sequence = 40}, call}});
    }

    SetRecord& record(int rank) { return records_[rank]; }

    CallRecord& change(int rank) {
        CallRecord& call = records_[rank].calls.back();
        call.digest = 100 + rank;
        return call;
    }

    Fault fault() const {
        Records records;
        for (const int rank : members_) records[rank] = std::make_shared<SetRecord>(records_[rank]);
        return find_mismatch(7, members_, records).value_or(SetFailed{.fault = {.message = "none"}}).fault;
    }

private:
    Ranks members_;
    std::vector<SetRecord> records_;
};

}  // namespace

TEST_CASE("calls from different lines are no mismatch") {
    Members members(2);
    members.record(1).calls.back().place = "other.cpp:1";
    CHECK(members.fault().message == "none");
}

TEST_CASE("a mismatch names the field, its values, the ranks and their lines") {
    Members members(4);
    members.change(3).fields[1].second = "298";
    members.change(3).place = "train.cpp:91";
    CHECK(members.fault().message ==
          "allreduce #41 \"bias\" on {0-3}: count is 300 on ranks 0-2 (train.cpp:88) but 298 on rank 3 (train.cpp:91)");
    CHECK(members.fault().ranks == Ranks{3});
}

TEST_CASE("the operation is compared first, then the name, then the fields in order") {
    Members members(2);
    CallRecord& call = members.change(1);
    call.fields.emplace_back("shape", "[3, 100]");
    CHECK(has(members.fault().message, "shape is not given on rank 0 (train.cpp:88) but [3, 100] on rank 1"));
    call.fields[0].second = "int32";
    CHECK(has(members.fault().message, ": type is float32"));
    call.name = "two\nlines";
    CHECK(has(members.fault().message, "allreduce #41 on {0-1}: name is \"bias\" on rank 0"));
    CHECK(has(members.fault().message, "\"two\\x0alines\""));
    call.operation = "barrier";
    CHECK(has(members.fault().message, "collective #41 on {0-1}: operation is allreduce on rank 0"));
}

TEST_CASE("the minority is to blame, or on a tie those that differ from the lowest rank") {
    Members members(4);
    members.change(0).fields[1].second = "1";
    CHECK(members.fault().ranks == Ranks{0});
    members.change(2).fields[1].second = "1";
    CHECK(members.fault().ranks == Ranks{1, 3});
}

TEST_CASE("several values are listed, up to a few") {
    Members members(100);
    for (int rank = 0; rank < 100; ++rank) members.record(rank).calls.back().place.clear();
    for (const int rank : {0, 1}) members.change(rank).fields[1].second = std::to_string(rank);
    CHECK(members.fault().message.ends_with("count is 300 on ranks 2-99, 0 on rank 0 and 1 on rank 1"));
    for (int rank = 2; rank < 100; ++rank) members.change(rank).fields[1].second = std::to_string(rank);
    CHECK(members.fault().message.ends_with("2 on rank 2, 3 on rank 3 and yet others on ranks 4-99"));
}

TEST_CASE("a member that has not arrived is named, and not blamed") {
    Members members(3);
    members.change(1).name = "weights";
    members.record(2).calls.pop_back();
    members.record(2).begun = 41;
    CHECK(members.fault().message.ends_with("; rank 2 has not called it"));
    CHECK(members.fault().ranks == Ranks{1});
}

TEST_CASE("a difference older than the histories is placed at or before their first call") {
    Members members(3);
    for (const int rank : {0, 1, 2})
        std::erase_if(members.record(rank).calls, [](auto& call) { return call.sequence < 41; });
    members.change(1);
    CHECK(has(members.fault().message, "the calls of rank 1 differ from those of ranks 0,2"));
    CHECK(has(members.fault().message, "disagree at or before #41"));
    CHECK(members.fault().ranks == Ranks{1});
}
