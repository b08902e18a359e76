// The threads of `offload`, and those that tutti takes from the same pool.
#include <tutti/train/checkpoint.hpp>

#include <pthread.h>

#include <atomic>
#include <latch>
#include <list>
#include <mutex>
#include <set>

#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

int threads_named(std::string_view name) {
    int count = 0;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string own;
        if (std::ifstream(thread.path() / "comm") >> own && own == name) ++count;
    }
    return count;
}

/// While it exists no thread can be started, since its stack would not fit.
class ThreadShortage {
public:
    ThreadShortage() {
        pthread_getattr_default_np(&usual_);
        pthread_attr_t impossible;
        pthread_attr_init(&impossible);
        pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
        pthread_setattr_default_np(&impossible);
        pthread_attr_destroy(&impossible);
    }
    ThreadShortage(const ThreadShortage&) = delete;

    ~ThreadShortage() {
        pthread_setattr_default_np(&usual_);
        pthread_attr_destroy(&usual_);
    }

private:
    pthread_attr_t usual_{};
};

/// Offloaded functions that block until it is destroyed.
struct BlockedWorkers {
    BlockedWorkers() = default;
    BlockedWorkers(const BlockedWorkers&) = delete;
    ~BlockedWorkers() { release.count_down(); }

    Future<>& add() {
        return futures.emplace_back(offload([this] { release.wait(); }));
    }

    std::latch release{1};
    std::list<Future<>> futures;
};

unsigned more_than_start_at_once() { return std::max(std::thread::hardware_concurrency(), 64U) + 8; }

}  // namespace

TEST_CASE("offloaded functions may all wait for each other, and their threads end afterwards") {
    const Job job;
    const unsigned count = more_than_start_at_once();
    std::latch all(count);
    std::vector<Future<>> functions(count);
    for (Future<>& function : functions) function = offload([&] { all.arrive_and_wait(); });
    for (Future<>& function : functions) function.get();
    CHECK(comes_true([] { return threads_named("tutti-worker") == 0; }));
}

TEST_CASE("a burst of offloaded functions shares its threads") {
    const Job job;
    std::mutex mutex;
    std::set<pid_t> threads;
    std::vector<Future<>> functions(3000);
    for (Future<>& function : functions) {
        function = offload([&] {
            pause_for(std::chrono::milliseconds(1));
            const std::scoped_lock hold(mutex);
            threads.insert(::gettid());
        });
    }
    for (Future<>& function : functions) function.get();
    CHECK(threads.size() < functions.size() / 2);
}

TEST_CASE("checkpoints and callbacks do not wait for offloaded functions") {
    Job job;
    BlockedWorkers blocked;
    for (unsigned added = 0; added < more_than_start_at_once(); ++added) blocked.add();

    const auto folder = std::filesystem::temp_directory_path() / ("tutti-offload-" + std::to_string(::getppid()));
    std::vector state{7};
    train::Checkpoint checkpoint(job.world);
    checkpoint.add("state", state);
    job.runtime.run(checkpoint.save(folder.string(), 3));
    state = {0};
    CHECK(job.runtime.run(checkpoint.load(folder.string())) == 3);
    CHECK(state[0] == 7);

    std::atomic<bool> is_called = false;
    job.world.barrier().then([&](Future<> /*done*/) { is_called = true; });
    CHECK(comes_true([&] { return is_called.load(); }));
    if (job.rank == 0) std::filesystem::remove_all(folder);
}

TEST_CASE("functions that compute do not get more and more threads") {
    const Job job;
    std::atomic<bool> may_end = false;
    std::atomic<unsigned> started = 0;
    std::vector<Future<>> functions(20 * std::size_t{more_than_start_at_once()});
    for (Future<>& function : functions) {
        function = offload([&] {
            for (++started; !may_end;) std::this_thread::yield();
        });
    }
    pause_for(std::chrono::milliseconds(500));
    CHECK(started < 2 * more_than_start_at_once());
    may_end = true;
    for (Future<>& function : functions) function.get();
}

TEST_CASE("a function for which no thread can be started waits for a running one, or fails if there is none") {
    const Job job;
    std::vector<Future<>> waiting;
    {
        BlockedWorkers blocked;
        blocked.add();
        const ThreadShortage shortage;
        for (unsigned added = 0; added < 4 * more_than_start_at_once(); ++added) waiting.push_back(offload([] {}));
    }
    for (Future<>& function : waiting) function.get();

    const ThreadShortage shortage;
    CHECK(comes_true([] {
        pause_for(std::chrono::milliseconds(1200));  // idle threads end after a second
        Future<> refused = offload([] {});
        try {
            refused.get();
        } catch (const Error& error) {
            return error.code() == Errc::system &&
                   std::string_view(error.what()).starts_with("cannot start the thread");
        }
        return false;
    }));
}
