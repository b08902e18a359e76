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

TEST_CASE("a function for which no thread can be started fails, whether or not it was queued") {
    const Job job;
    for (const unsigned running : {0U, more_than_start_at_once() - 8}) {
        BlockedWorkers blocked;
        for (unsigned added = 0; added < running; ++added) blocked.add();
        if (running > 0) offload([] {}).get();  // leaves a thread that can watch the queue
        const ThreadShortage shortage;
        const auto is_ready = [](const Future<>& future) { return future.ready(); };
        while (std::ranges::none_of(blocked.futures, is_ready))  // uses up the idle threads
            blocked.add().wait_for(std::chrono::milliseconds(10));
        const auto first = std::ranges::find_if(blocked.futures, is_ready);
        for (Future<>& refused : std::ranges::subrange(first, blocked.futures.end())) {
            if (refused.wait_for(std::chrono::milliseconds(100)))
                check_error(error_of(std::move(refused)), Errc::system, {"cannot start the thread"});
        }
    }
    CHECK(offload([] { return 7; }).get() == 7);
}
