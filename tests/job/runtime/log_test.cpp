#include <mutex>
#include <stdexcept>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// Keeps what is logged while it lives, as "level rank message".
class Listener {
public:
    Listener() {
        set_log_sink([this](const LogRecord& record) {
            const std::scoped_lock hold(mutex_);
            ((lines_ += name_of(record.level)) += " " + std::to_string(record.rank) + " ") += record.message;
        });
    }

    ~Listener() { set_log_sink({}); }

    bool has_heard(const std::string& part) {
        const std::scoped_lock hold(mutex_);
        return lines_.find(part) != std::string::npos;
    }

private:
    std::mutex mutex_;
    std::string lines_;
};

void drop_an_error() {
    const Future<> dropped = offload([] { throw std::runtime_error("expected by the test"); });
}

}  // namespace

TEST_CASE("the sink gets what is at least as grave as the level") {
    for (const LogLevel level : {LogLevel::debug, LogLevel::info, LogLevel::error, LogLevel::off}) {
        Listener listener;
        const Job job({.log_level = level});
        drop_an_error();
        const std::string rank = std::to_string(job.rank);
        CHECK(listener.has_heard("debug " + rank + " has made a set") == (level == LogLevel::debug));
        CHECK(listener.has_heard("info " + rank + " has joined") == (level <= LogLevel::info));
        CHECK(listener.has_heard("error " + rank + " nobody looked at this error") == (level != LogLevel::off));
    }
}

TEST_CASE("a long wait is a warning, and a sink that throws harms nothing") {
    Job job({.stall_warning = std::chrono::milliseconds(20)});
    if (job.rank > 0) job.await_cue();
    Listener listener;
    Future<> barrier = job.world.barrier();
    if (job.rank == 0) {
        CHECK(comes_true([&] { return listener.has_heard("warning 0 barrier"); }));
        job.cue_others();
    }
    barrier.get();

    int calls = 0;
    set_log_sink([&](const LogRecord& /*record*/) { throw std::runtime_error(std::to_string(++calls)); });
    drop_an_error();
    set_log_sink({});
    CHECK(calls == 1);
}

TEST_CASE("run takes settings, and logs the exception that escapes") {
    Listener listener;
    const auto body = [](ProcessSet world, int milliseconds) -> Task<> {
        CHECK(world.timeout().count() == milliseconds);
        co_await world.barrier();
        throw std::runtime_error("it escaped");
    };
    CHECK(run({.timeout = std::chrono::minutes(1)}, body, 60'000) == 1);
    CHECK(listener.has_heard("it escaped"));
}

TEST_CASE("a message with another tag is pointed out") {
    Job job;
    std::vector<int> data(4);
    if (job.rank == 1) job.world.send(data, 0, {.tag = 5}).get();
    job.world.barrier().get();
    if (job.rank == 1) {
        job.await_cue();
        (void)error_of(job.world.barrier());
        return;
    }
    const Error error = error_of(job.world.receive(data, 1, {.tag = 6, .timeout = std::chrono::milliseconds(100)}));
    check_error(error, Errc::timeout, {"its message with tag 5 has come"});
    job.cue_others();
}

TEST_CASE("leaving warns of tasks that have not ended") {
    Listener listener;
    Job job;
    job.runtime.spawn(sleep_for(std::chrono::hours(1)));
    job.runtime.leave();
    CHECK(listener.has_heard("leaving destroys 1 spawned task that had not ended"));
}

TEST_CASE("the others are told of the exception that ended a rank") {
    const Listener listener;
    const auto body = [](ProcessSet world) -> Task<int> {
        co_await world.barrier();
        if (world.rank() == 1) throw std::runtime_error("out of coffee");
        check_error(error_of(world.barrier()), Errc::peer_lost, {"out of coffee"});
        co_return 0;
    };
    (void)run(body);
}
