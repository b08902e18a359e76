#include "bootstrap/embedded_coordinator.hpp"

#include <pthread.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>

#include <atomic>
#include <cstdio>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "control/coordinator/server.hpp"

namespace tutti::detail {

namespace {

std::atomic<int> ranks_in_jobs = 0;

class EmbeddedCoordinator;

struct EmbeddedCoordinators {
    ~EmbeddedCoordinators();

    std::mutex mutex;  // its holder may pause them
    std::map<std::uint64_t, std::unique_ptr<EmbeddedCoordinator>> by_number;
    std::uint64_t made = 0;
};

// It is made early as the library is loaded, and so destroyed after a static Runtime, and after `exit` has left the
// jobs.
[[gnu::init_priority(200)]] EmbeddedCoordinators embedded;

class EmbeddedCoordinator {
public:
    EmbeddedCoordinator(std::uint64_t number, int size, SocketListener listener, std::string key,
                        const Settings& settings)
        : number_(number),
          server_(context_, size, std::move(listener), std::move(key), {}),
          stall_warning_(settings.stall_warning),
          timeout_(settings.timeout) {
        server_.trace_to(settings.trace);
        resume();
    }

    ~EmbeddedCoordinator() {
        pause();
        if (ranks_in_jobs == 0) report_failure([this] { await_other_ranks(); });
    }

    void pause() noexcept {
        is_pausing_ = true;
        context_.stop();
        if (thread_.joinable()) thread_.join();
        context_.restart();
        is_pausing_ = false;
    }

    void resume() {
        const SignalBlock block;
        thread_ = std::thread([this] {
            pthread_setname_np(pthread_self(), "tutti-coord");
            report_failure([this] {
                while (!is_done() && context_.run_one() > 0) {
                }
            });
            if (is_done()) remove_self();
        });
    }

    /// Admits no more ranks. Returns whether it has none either.
    bool retire() noexcept {
        pause();
        is_retired_ = true;
        report_failure([this] {
            server_.stop_admitting({Errc::closed, "the job cannot start: rank 0 has left", {0}});
            if (!is_done()) resume();
        });
        return !thread_.joinable();
    }

    /// A child that kept the sockets open would hide its parent's death. Asio must not close them, since it would also
    /// take them out of the epoll set that the two share.
    void abandon() noexcept {
        for (const int socket : server_.descriptors()) ::close(socket);
    }

    // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail
    void report_failure(const auto& action) noexcept {
        const LogScope scope(log_identity_);
        try {
            action();
        } catch (const std::exception& error) {
            log_error(std::string("the coordinator has failed: ") + error.what());
            server_.close();
        }
    }

private:
    bool is_done() const { return is_retired_ && !server_.has_ranks(); }

    /// The holder of the mutex may be waiting for this thread to end, so this must not wait for the mutex.
    void remove_self() noexcept {
        for (; !is_pausing_; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
            const std::unique_lock hold(embedded.mutex, std::try_to_lock);
            if (!hold) continue;
            thread_.detach();
            embedded.by_number.erase(std::uint64_t{number_});
            return;
        }
    }

    void await_other_ranks() {
        if (is_done()) return;
        const auto start = std::chrono::steady_clock::now();
        const auto serve_for = [&](std::chrono::milliseconds span) {
            while (server_.has_ranks() && context_.run_one_until(start + span) > 0) {
            }
            return server_.has_ranks();
        };
        std::fflush(nullptr);
        server_.stop_admitting({Errc::closed, "the job cannot start: rank 0 has exited", {0}});
        if (stall_warning_ < timeout_ && serve_for(stall_warning_)) {
            log_warning("this rank is done, but holds the coordinator, and so waits for the others to leave");
        }
        if (serve_for(timeout_)) {
            log_error(
                fmt::format("the other ranks have not left within {}, and lose the coordinator; if they take that "
                            "long, raise TUTTI_TIMEOUT",
                            duration_text(timeout_)));
        }
    }

    std::uint64_t number_;
    LogIdentity log_identity_ = LogScope::current();
    boost::asio::io_context context_;
    CoordinatorServer server_;
    std::chrono::milliseconds stall_warning_;
    std::chrono::milliseconds timeout_;
    bool is_retired_ = false;
    std::atomic<bool> is_pausing_ = false;
    std::thread thread_;
};

EmbeddedCoordinators::~EmbeddedCoordinators() {
    const std::scoped_lock hold(mutex);
    by_number.clear();
}

void before_fork() noexcept {
    embedded.mutex.lock();
    for (const auto& [number, coordinator] : embedded.by_number) coordinator->pause();
}

void after_fork_in_parent() noexcept {
    for (const auto& entry : embedded.by_number) entry.second->report_failure([&] { entry.second->resume(); });
    embedded.mutex.unlock();
}

void after_fork_in_child() noexcept {
    for (auto& [number, coordinator] : embedded.by_number) coordinator.release()->abandon();
    embedded.by_number.clear();
    embedded.mutex.unlock();
}

}  // namespace

CoordinatorLease::CoordinatorLease(int size, SocketListener listener, std::string key, const Settings& settings) {
    [[maybe_unused]] static const int once = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    const std::scoped_lock hold(embedded.mutex);
    number_ = ++embedded.made;
    embedded.by_number.emplace(
        number_, std::make_unique<EmbeddedCoordinator>(number_, size, std::move(listener), std::move(key), settings));
}

CoordinatorLease::~CoordinatorLease() {
    if (number_ == 0) return;
    const std::scoped_lock hold(embedded.mutex);
    const auto found = embedded.by_number.find(number_);
    if (found != embedded.by_number.end() && found->second->retire()) embedded.by_number.erase(found);
}

RankInJob::RankInJob() noexcept { ++ranks_in_jobs; }

RankInJob::~RankInJob() { --ranks_in_jobs; }

}  // namespace tutti::detail
