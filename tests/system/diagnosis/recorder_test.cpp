// The parts that make a trace.
#include <future>
#include <random>

#include "control/coordinator/trace_collector.hpp"
#include "system/diagnosis/events.hpp"
#include "trace/recorder.hpp"
#include "trace/wait_trace.hpp"

using namespace tutti;
using namespace tutti::detail;
using namespace tutti::test;

namespace {

std::string drain(Recorder& recorder) {
    std::string text = R"([{"ph":"M"})";
    for (std::string piece = recorder.take(); !piece.empty(); piece = recorder.take()) text += piece;
    return text + "]";
}

}  // namespace

TEST_CASE("any bytes in a name stay valid JSON") {
    Recorder recorder({}, "host\"", 0);
    std::mt19937 random(1);  // NOLINT(cert-msc*,bugprone-random-generator-seed)
    for (int turn = 0; turn < 500; ++turn) {
        std::string name(random() % 12, ' ');
        for (char& byte : name) byte = static_cast<char>(random());
        recorder.end(recorder.begin({name, "span", name}, Details().add("text", name)));
    }
    const std::string tricky("a\"b\\c\n\0\x7f é", 11);
    recorder.end(recorder.begin({"spans", "span", tricky}));
    const std::vector<Shown> slices = slices_in(drain(recorder));
    REQUIRE(slices.size() == 501);
    CHECK(slices.back().name == tricky);
}

TEST_CASE("slices that overlap take tracks of their own, and closing ends them") {
    Recorder recorder({}, "host", 500);
    const Recorder::Track first = recorder.begin({"spans", "span", "first"}, {}, 1000);
    recorder.begin({"spans", "span", "second"}, {}, 2000);
    recorder.end(first, {}, 3001);
    recorder.set_offset(-2000);
    recorder.begin({"spans", "span", "third"}, {}, 4000);
    recorder.close();
    CHECK(recorder.begin({"spans", "span", "late"}) == 0);
    const std::vector<Shown> slices = slices_in(drain(recorder));
    REQUIRE(slices.size() == 3);
    CHECK(slices[0].begin == 1.5);
    CHECK(slices[0].end == 3.501);
    CHECK(slices[1].track == "spans (2)");
    CHECK(slices[1].end > 0);
    CHECK(slices[2].track == "spans");
}

TEST_CASE("a recorder that nobody empties stays within its capacity, and counts what it drops") {
    Recorder recorder({}, "host", 0, 10'000);
    for (int turn = 0; turn < 5000; ++turn) recorder.end(recorder.begin({"spans", "span", "one"}));
    const std::string text = drain(recorder);
    CHECK(text.size() < 10'500);
    CHECK(nlohmann::json::parse(text).back()["args"]["count"] == 5000 - slices_in(text).size());
    CHECK(recorder.begin({"spans", "span", "one"}) != 0);
}

TEST_CASE("groups and tracks are bounded") {
    Recorder recorder({}, "host", 0);
    int open = 0;
    while (open < 20'000 && recorder.begin({std::to_string(open), "span", "one"}) != 0) ++open;
    CHECK(open == 9999);
    CHECK(slices_in(drain(recorder)).back().track.starts_with("others"));
}

TEST_CASE("only a long stretch without movement is a wait, and it shows before it ends") {
    Recorder recorder({}, "host", 0);
    WaitTrace waits;
    for (const auto& [time, is_stuck] :
         {std::pair{0, true}, {5, false}, {10, true}, {50, false}, {60, true}, {90, true}})
        waits.note(recorder, TraceTime{time} * 1000, is_stuck);
    const std::vector<Shown> slices = slices_in(drain(recorder));
    REQUIRE(slices.size() == 2);
    CHECK(std::pair(slices[0].begin, slices[0].end) == std::pair(10.0, 50.0));
    CHECK(std::pair(slices[1].begin, slices[1].end) == std::pair(60.0, -1.0));
}

TEST_CASE("a clock's offset is found, and followed as it drifts") {
    ClockOffset same;
    same.calibrate({100, 101, 190});
    CHECK(same.value() == 0);

    ClockOffset other;
    other.calibrate({100, 5102, 900});
    other.calibrate({1000, 6700, 1702});
    CHECK(other.value() == 5000);
    other.follow({2000, 7010, 9000});
    CHECK(other.value() == 5000);
    other.follow({3000, 8060, 3020});
    CHECK(other.value() == 5040);
    other.follow({4000, 8900, 4020});
    CHECK(other.value() == 4900);
}

namespace {

TraceBatch batch_of(std::int64_t process, std::uint64_t number, std::size_t padding = 0) {
    const nlohmann::json event{{"ph", "M"}, {"name", "filling"}, {"pid", process}, {"n", number}};
    return {process, number, "," + std::string(padding, ' ') + event.dump()};
}

/// The process and the number of each such batch.
using Batches = std::vector<std::pair<int, int>>;

Batches batches_in(const std::string& path) {
    Batches batches;
    for (const nlohmann::json& event : nlohmann::json::parse(std::ifstream(path))) {
        if (event["name"] == "filling") batches.emplace_back(event["pid"], event["n"]);
    }
    return batches;
}

TraceAnswer answer_of(TraceCollector& collector, int rank, const std::string& path) {
    const auto answer = std::make_shared<std::promise<Message>>();
    collector.answer({0, rank, path}, [answer](const Message& message) { answer->set_value(message); });
    return std::get<TraceAnswer>(answer->get_future().get());
}

}  // namespace

TEST_CASE_FIXTURE(ScratchTrace, "a file is JSON at all times, and stops at its limit for good") {
    {
        TraceFile file(path, "token", 1000);
        for (int number = 1; number < 100; ++number) {
            CHECK(nlohmann::json::accept(text()));
            file.append(batch_of(1, number));
        }
    }
    TraceFile({"token", path}, path).append(batch_of(1, 100));
    CHECK(text().size() < 1100);
    CHECK(nlohmann::json::parse(text()).back()["name"] == trace_notice::full);
}

TEST_CASE_FIXTURE(ScratchTrace, "a successor adds each batch once, wherever the last write was cut off") {
    std::size_t before_last = 0;
    {
        TraceFile file(path, "token");
        file.append(batch_of(1, 1));
        file.append(batch_of(2, 1));
        before_last = text().size() - std::string("\n]\n").size();
        file.append(batch_of(2, 2));
    }
    const std::string whole = text();
    for (std::size_t size = before_last; size <= whole.size(); ++size) {
        std::ofstream(path) << whole.substr(0, size);
        TraceFile file({"token", path}, path);
        CHECK(nlohmann::json::accept(text()));
        for (const TraceBatch& batch : {batch_of(2, 2), batch_of(1, 1), batch_of(1, 2), batch_of(3, 1)})
            CHECK(file.append(batch));
        CHECK(batches_in(path) == Batches{{1, 1}, {2, 1}, {2, 2}, {1, 2}, {3, 1}});
    }
}

TEST_CASE_FIXTURE(ScratchTrace, "a successor finds a batch far back, also where two of its reads meet") {
    for (std::size_t padding = (1 << 20) - 200; padding < (1 << 20) - 100; padding += 20) {
        {
            TraceFile file(path, "token");
            file.append(batch_of(1, 1));
            file.append(batch_of(2, 1, padding));
        }
        const std::string whole = text();
        TraceFile({"token", path}, path).append(batch_of(1, 1));
        CHECK((text() == whole));
    }
}

TEST_CASE_FIXTURE(ScratchTrace, "successors leave a locked file and another job's alone, and share one of their own") {
    std::optional<TraceFile> first;
    SUBCASE("it is locked") { first.emplace(path, "token"); }
    SUBCASE("it is another job's") { TraceFile(path, "other").append(batch_of(1, 1)); }
    const std::string before = text();
    const std::string own = std::filesystem::path(path).replace_extension(".2.json");
    CHECK_FALSE(TraceFile({"token", path}, path).append(batch_of(1, 7)));
    CHECK(TraceFile(TraceIdentity{"token", "/on/another/host"}, own).append(batch_of(1, 8)));
    CHECK(batches_in(own) == Batches{{1, 7}, {1, 8}});
    CHECK(text() == before);
    std::filesystem::remove(own);
}

TEST_CASE_FIXTURE(ScratchTrace, "a rank of another host cannot name the file, and ranks cannot name two") {
    TraceCollector remote(false, false);
    CHECK(answer_of(remote, 1, path).fault.code == Errc::invalid_argument);
    CHECK(!std::filesystem::exists(path));
    remote.set_own_path(path);
    CHECK(answer_of(remote, 1, "/nowhere/else").fault.message.empty());
    CHECK(std::filesystem::exists(path));
    remote.close();

    TraceCollector local(true, false);
    CHECK(answer_of(local, 0, path).run == 0);
    CHECK(answer_of(local, 1, path + "2").fault.code == Errc::mismatch);
    CHECK(answer_of(local, 0, path).run == 1);
    local.close();
}
