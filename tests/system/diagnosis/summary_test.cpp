// What `tutti trace` makes of traces whose times are known.
#include "cli/trace/summary.hpp"

#include <tutti/error.hpp>

#include <fmt/format.h>

#include <array>

#include "support/process.hpp"
#include "system/diagnosis/events.hpp"

using namespace tutti;
using namespace tutti::test;
using detail::summary::report;
using detail::summary::Summary;

namespace {

struct Written {
    /// An operation that the rank waits for. Times are in seconds. A negative `end` is none.
    void add(int rank, const std::string& name, int begin, int end, const std::string& details) {
        add_slice(rank, "operation", name, begin, end, details);
        add_slice(rank, "wait", name, begin, end, details);
    }

    void add_slice(int rank, const char* category, const std::string& name, int begin, int end,
                   const std::string& details) {
        const std::string track = fmt::format(R"("pid":{},"tid":{})", rank + 1, ++tracks);
        text += fmt::format(R"(,{{"ph":"M",{},"name":"process_name"}})", track);
        text += fmt::format(R"(,{{"ph":"B",{},"ts":{}e6,"cat":"{}","name":"{}","args":{{"id":"1","set":"0-2",{}}}}})",
                            track, begin, category, name, details);
        if (end >= 0) text += fmt::format(R"(,{{"ph":"E",{},"ts":{}e6}})", track, end);
    }

    Summary summary(const std::string& ending = "]") const {
        std::istringstream file(text + ending);
        return detail::summary::summarise(file);
    }

    std::string text = R"([{"ph":"M","pid":0,"name":"tutti_trace","args":{"format":1}})";
    int tracks = 0;
};

}  // namespace

TEST_CASE_FIXTURE(Written, "the last rank is charged with what the others waited") {
    const std::string details = R"("members":3,"number":0,"bytes":6000000000)";
    add(0, "allreduce", 0, 8, details);
    add(1, "allreduce", 7, 8, details);
    add(2, "allreduce", 5, 8, details);
    CHECK(summary().ranks.at(1).caused == 9);
    CHECK(summary().ranks.at(2).caused == 0);
    const std::string shown = report(summary(), 20);
    INFO(shown);
    CHECK(contains(shown, "3 ranks, 8 s."));
    CHECK(contains(shown, "3       12 s        4 s        8 s   5.59 GiB    1.500  allreduce"));
    CHECK(contains(shown, "The others wait for rank 1: 4.5 s each"));
    CHECK(contains(report(summary(), 1), "... and 2 more"));
}

TEST_CASE_FIXTURE(Written, "a rank that was done before the last began has not waited for it") {
    add(0, "broadcast", 0, 1, R"("members":2,"number":0)");
    add(1, "broadcast", 7, 8, R"("members":2,"number":0)");
    CHECK(contains(report(summary(), 20), "No rank stands out"));
}

TEST_CASE_FIXTURE(Written, "messages pair up in order by their tags, unless some are missing") {
    add(0, "receive", 0, 4, R"("from":1,"tag":5)");
    add(0, "receive", 4, 7, R"("from":1,"tag":5)");
    add(1, "send", 1, 1, R"("to":0,"tag":6)");
    add(1, "send", 3, 4, R"("to":0,"tag":5)");
    add(1, "send", 6, 7, R"("to":0,"tag":5)");
    CHECK(summary().ranks.at(1).caused == 5);
    const Summary gappy = summary(R"(,{"ph":"i","pid":1,"name":"slices were dropped","args":{"count":12}}])");
    CHECK(gappy.ranks.at(1).caused == 0);
    CHECK(contains(report(gappy, 20), "12 slices are missing"));
}

TEST_CASE_FIXTURE(Written, "what never ended is listed, and names steer no terminal") {
    for (const int rank : {2, 0})
        add(rank, R"(barrier \u001b[2J\u009b)", 1, -1, R"("members":3,"number":4,"at":"a.cpp:9")");
    const std::string shown = report(summary(), 20);
    CHECK(contains(shown, "Unfinished on ranks 0,2: \"barrier "));
    CHECK(contains(shown, "#4 on {0-2} (a.cpp:9)"));
    CHECK(!contains(shown, "\x1b"));
    CHECK(!contains(shown, "\x9b"));
}

TEST_CASE_FIXTURE(Written, "time in which a rank computes beside an operation is not charged") {
    add_slice(0, "operation", "allreduce", 0, 30, R"("members":2,"number":0)");
    add(1, "allreduce", 30, 30, R"("members":2,"number":0)");
    add(1, "barrier", 30, 40, R"("members":2,"number":1)");
    add(0, "barrier", 40, 40, R"("members":2,"number":1)");
    CHECK(summary().ranks.at(1).caused == 0);
    CHECK(contains(report(summary(), 20), "The others wait for rank 0: 10 s each"));
}

TEST_CASE_FIXTURE(Written, "a rank that passes on a delay is not named") {
    add(1, "receive", 0, 9, R"("from":3,"tag":0)");
    add(3, "send", 9, 9, R"("to":1,"tag":0)");
    for (const int rank : {0, 1, 2}) add(rank, "barrier", rank == 1 ? 9 : 0, 9, R"("members":3,"number":0)");
    CHECK(contains(report(summary(), 20), "The others wait for rank 3: 9 s each"));
}

TEST_CASE_FIXTURE(Written, "ranks that are about as slow are named together, unless all are") {
    const auto step = [&](int number, const std::array<int, 3>& lateness) {
        for (const int rank : {0, 1, 2})
            add(rank, "barrier", 20 * number + lateness[rank], 20 * number + 20,
                fmt::format(R"("members":3,"number":{})", number));
    };
    step(0, {0, 19, 20});
    step(1, {0, 20, 19});
    CHECK(contains(report(summary(), 20), "The others wait for ranks 1-2:"));
    step(2, {20, 0, 0});
    step(3, {20, 0, 0});
    CHECK(contains(report(summary(), 20), "No rank stands out"));
}

TEST_CASE_FIXTURE(Written, "a delay counts once, however many operations wait") {
    for (const char* details : {R"("members":2,"number":0)", R"("members":2,"number":1)"}) {
        add(0, "allreduce", 0, 6, details);
        add(1, "allreduce", 5, 6, details);
    }
    add(0, "receive", 4, 8, R"("from":1,"tag":0)");
    add(1, "send", 7, 8, R"("to":0,"tag":0)");
    CHECK(summary().ranks.at(1).caused == 7);
}

TEST_CASE_FIXTURE(Written, "a rank that never comes is charged for as long as the others are known to wait") {
    add(1, "gather", 0, 1, R"("members":3,"number":3)");
    for (const int rank : {0, 2}) {
        add(rank, "barrier", 1, -1, R"("members":3,"number":4)");
        text += fmt::format(R"(,{{"ph":"M","pid":{},"ts":61e6,"name":"tutti_alive"}})", rank + 1);
    }
    const std::string shown = report(summary(), 20);
    INFO(shown);
    CHECK(summary().ranks.at(1).caused == 120);
    CHECK(contains(shown, "The others wait for rank 1:"));
    CHECK(contains(shown, "which rank 1 never began"));
    CHECK(contains(shown, "charged to nobody: 1."));
}

TEST_CASE_FIXTURE(Written, "a file that is cut off anywhere gives what came before") {
    const std::size_t start = text.size();
    add(0, "gather", 0, 1, R"("members":1,"number":0)");
    CHECK(summary(R"(,{"ph":"B","pi)").operations.at("gather").calls == 1);
    for (; text.size() >= start; text.pop_back()) CHECK(contains(report(summary(""), 20), "cut off"));
}

TEST_CASE_FIXTURE(ScratchTrace, "other files are refused") {
    check_refused(run(command({"trace", path})), 2, "cannot be read: No such file");
    check_refused(run(command({"trace", "/"})), 2, "is a folder");
    check_refused(run(command({"trace", "/dev/zero"})), 2, "is not a trace");
    check_refused(run(command({"trace", path, "--rows", "0"})), 2, "--rows takes a number");
    for (const std::string& content : Words{"", "[]", "{}", "[{}]", "text", std::string(1'000'000, '[')}) {
        std::ofstream(path) << content;
        check_refused(run(command({"trace", path})), 2, "is not a trace that tutti wrote");
    }
    std::ofstream(path) << R"([{"name":"tutti_trace","args":{"format":2}}])";
    check_refused(run(command({"trace", path})), 2, "is in format 2");
}

TEST_CASE_FIXTURE(Written, "an event beyond the limits of depth or size is refused") {
    const auto with_objects = [](int count) {
        std::string event = R"(,{"other":[)";
        while (count-- > 0) event += "{},";
        return event + "{}]}]";
    };
    CHECK(!summary(with_objects(10'000)).notices.is_cut_off);
    CHECK_THROWS_WITH(summary(with_objects(400'000)), doctest::Contains("an entry of more than 1 MiB"));
    CHECK_THROWS_WITH(summary(R"(,{"other":)" + std::string(31, '[')), doctest::Contains("more than 32 levels"));
}

TEST_CASE_FIXTURE(Written, "a small trace cannot ask for a charge for each of very many pairs of ranks") {
    constexpr int ranks = 1100;
    for (int rank = 0; rank < ranks; ++rank) {
        text += fmt::format(R"(,{{"ph":"M","pid":{},"name":"process_name"}})", rank + 2);
        text += fmt::format(R"(,{{"ph":"B","pid":1,"tid":{},"cat":"operation","args":{{"members":9,"set":"0-9999"}}}})",
                            rank);
    }
    const Summary made = summary();
    CHECK(made.unexamined == 1);
    CHECK(contains(report(made, 1), "neither listed nor charged"));
}

TEST_CASE_FIXTURE(Written, "the earliest incomplete operation is charged, however many charges later ones ask for") {
    for (int rank = 0; rank < 1100; ++rank) {
        text += fmt::format(R"(,{{"ph":"M","pid":{},"name":"process_name"}})", rank + 2);
        text += fmt::format(R"(,{{"ph":"B","pid":1,"tid":{},"ts":5e6,"cat":"operation",)"
                            R"("args":{{"id":"0","members":9,"set":"0-9999"}}}})",
                            rank + 10);
    }
    add(0, "allreduce", 1, -1, R"("members":3,"number":0)");
    const Summary made = summary();
    CHECK(made.unexamined == 1);
    CHECK(made.incomplete.begin()->second.absent == std::vector{1, 2});
}
