// Names that are never matched. For two ranks or more.
#include <sys/mman.h>
#include <sys/wait.h>

#include <stdexcept>
#include <vector>

#include "named_job.hpp"

using namespace tutti;
using namespace tutti::test;
using namespace std::chrono_literals;

namespace {

/// Takes what this process writes to stderr.
class LogCapture {
public:
    LogCapture() { ::dup2(file_, STDERR_FILENO); }
    LogCapture(const LogCapture&) = delete;

    ~LogCapture() {
        ::dup2(saved_, STDERR_FILENO);
        ::close(saved_);
        ::close(file_);
    }

    std::string text() const {
        std::string all(1 << 16, '\0');
        all.resize(static_cast<std::size_t>(std::max<ssize_t>(::pread(file_, all.data(), all.size(), 0), 0)));
        return all;
    }

    bool comes_to_have(std::string_view part) const {
        return comes_true([&] { return text().find(part) != std::string::npos; });
    }

private:
    int saved_ = ::dup(STDERR_FILENO);
    int file_ = ::memfd_create("log", MFD_CLOEXEC);
};

}  // namespace

TEST_CASE("a stall warning says who has not submitted what, and the names go on") {
    const NamedJob job({.stall_warning = 50ms});
    const LogCapture log;
    std::array early{1};
    std::array late{1};
    Future<> first = job.named.allreduce(job.is_last() ? "b" : "a", early);
    if (job.rank == 0) CHECK(log.comes_to_have(job.last_text() + " has not submitted \"a\""));
    if (job.is_last())
        CHECK(log.comes_to_have(job.size == 2 ? "rank 0 has not submitted \"b\"" : "have not submitted \"b\""));
    job.world.barrier().get();
    job.named.allreduce(job.is_last() ? "a" : "b", late).get();
    first.get();
    CHECK(early[0] + late[0] == 2 * job.size);
}

TEST_CASE("a member that has submitted nothing is named too") {
    const NamedJob job({.stall_warning = 50ms});
    const LogCapture log;
    std::array data{1};
    if (job.is_last()) job.await_cue();
    Future<> future = job.named.allreduce("a", data);
    if (job.rank == 0) {
        CHECK(log.comes_to_have("the ranks that \"agreement on names\" waits for have not submitted \"a\""));
        CHECK(log.comes_to_have("#0 \"agreement on names\""));
        CHECK(log.comes_to_have("for " + job.last_text()));
        CHECK(log.comes_to_have("(waiting_test.cpp:"));
        job.cue(job.size - 1);
    }
    future.get();
    CHECK(data[0] == job.size);
}

TEST_CASE("with nothing pending there is no round, no warning and no time-out") {
    const NamedJob job({.timeout = 50ms, .stall_warning = 10ms});
    const LogCapture log;
    pause_for(100ms);
    CHECK(job.named.statistics().rounds == 0);
    CHECK(log.text().empty());
    std::array data{1};
    CHECK_NOTHROW(job.named.allreduce("a", data, {.timeout = 1min}).get());
}

TEST_CASE("a time-out says who has not submitted what, and fails all names") {
    const NamedJob job;
    std::array data{1};
    std::array other{1};
    Future<> patient;
    bool is_last_idle = false;
    SUBCASE("the member has other names") {
        patient = job.named.allreduce(numbered(static_cast<std::size_t>(job.rank)), other);
        REQUIRE(comes_true([&] { return job.named.statistics().rounds > 0; }));
    }
    SUBCASE("the member has none") { is_last_idle = true; }
    job.world.barrier().get();
    if (job.rank == 0) {
        const Error error = error_of(job.named.allreduce("a", data, {.timeout = 20ms}));
        check_error(error, Errc::timeout, {"timed out", "not submitted", "\"a\""});
        CHECK_FALSE(error.ranks().empty());
        CHECK(std::ranges::count(error.ranks(), 0) == 0);
    }
    job.world.barrier().get();
    if (!is_last_idle) check_error(error_of(std::move(patient)), Errc::timeout);
    check_error(error_of(job.named.allreduce("later", data)), Errc::timeout);
}

TEST_CASE("a member that leaves, or drops its handle, fails all pending names") {
    Job job;
    std::optional<train::NamedCollectives> named(job.world);
    std::array data{1};
    std::array other{1};
    bool leaves = false;
    SUBCASE("it leaves") { leaves = true; }
    SUBCASE("it drops its handle") {}
    if (job.is_last()) {
        job.await_cue();
        if (leaves) return job.runtime.leave();
        named.reset();
        return job.world.barrier().get();
    }
    std::array futures{named->allreduce("a", data), named->allreduce("b", other)};
    if (job.rank == 0) job.cue(job.size - 1);
    for (Future<>& future : futures) {
        const Error error = error_of(std::move(future));
        check_error(error, Errc::peer_lost, {"\"a\"", "rank " + std::to_string(job.size - 1)});
        CHECK(error.ranks() == std::vector{job.size - 1});
    }
    if (!leaves) job.world.barrier().get();
}

TEST_CASE("giving up a pending name aborts the others' names") {
    const Job job;
    std::optional<train::NamedCollectives> named(job.world);
    std::array data{1};
    Future<> future = named->allreduce(numbered(static_cast<std::size_t>(job.rank)), data);
    SUBCASE("by an exception") {
        const auto give_up = [&] {
            const Future<> doomed = std::move(future);
            throw std::range_error("mine");
        };
        if (job.rank == 0) CHECK_THROWS_AS(give_up(), std::range_error);
        if (job.rank == 0) future = named->allreduce("later", data);
    }
    SUBCASE("by destroying the last handle") {
        if (job.rank == 0) named.reset();
    }
    SUBCASE("on all members at once") { named.reset(); }
    check_error(error_of(std::move(future)), Errc::aborted, {"aborted by rank"});
    job.world.barrier().get();
}

TEST_CASE("a handle may outlive the runtime, and a forked child harms nothing") {
    std::optional<NamedJob> job(std::in_place);
    const train::NamedCollectives named = job->named;
    std::array data{1};
    if (const pid_t child = ::fork(); child == 0) {
        ::_exit(error_of(named.allreduce("a", data)).code() == Errc::closed ? 0 : 1);
    } else {
        int status = -1;
        ::waitpid(child, &status, 0);
        CHECK(status == 0);
    }
    job->check_sum("a");
    CHECK_NOTHROW(job->runtime.leave());
    job.reset();
    check_error(error_of(named.allreduce("a", data)), Errc::closed);
}

TEST_CASE("ranks that leave with different names pending wait no longer than their deadline") {
    NamedJob job;
    std::array data{1};
    Future<> future = job.named.allreduce(numbered(static_cast<std::size_t>(job.rank)), data, {.timeout = 200ms});
    REQUIRE(comes_true([&] { return job.named.statistics().rounds > 0 || future.ready(); }));
    job.world.barrier().get();
    try {
        job.runtime.leave();
    } catch (const Error& error) {
        CHECK(error.code() != Errc::closed);
    }
    CHECK_THROWS_AS(future.get(), Error);
}

TEST_CASE("very many names wait while the others are matched one at a time") {
    const NamedJob job;
    constexpr std::size_t count = 1500;
    for (int step = 0; step < 2; ++step) {  // the second time the names are known
        std::vector<int> data(count, job.rank + 1);
        std::vector<Future<>> futures(count);
        const auto submit = [&](std::size_t index) {
            return job.named.allreduce(numbered(index), std::span(&data[index], 1));
        };
        if (job.rank != 0) job.await_cue();
        for (std::size_t index = 0; index < count && !job.is_last(); ++index) futures[index] = submit(index);
        if (job.rank == 0) job.cue_others();
        job.check_sum("other");
        for (std::size_t index = count; index-- > 0 && job.is_last();) {
            futures[index] = submit(index);
            if (index % 100 == 0) futures[index].wait_for(forever);
        }
        for (Future<>& future : futures) future.get();
        CHECK(data == std::vector(count, job.triangle()));
    }
}

TEST_CASE("one of very many waiting names times out, and says who lacks it") {
    const NamedJob job;
    std::vector<int> data(1200);
    std::vector<Future<>> futures(data.size());
    for (std::size_t index = 0; index < data.size(); ++index) {
        const bool is_hasty = index == data.size() - 1 && job.rank == 0;
        futures[index] = job.named.allreduce(numbered(index + data.size() * job.rank), std::span(&data[index], 1),
                                             {.timeout = is_hasty ? 500ms : 0ms});
    }
    const Error error = error_of(std::move(futures.back()));
    check_error(error, Errc::timeout);
    CHECK(!error.ranks().empty());
}
