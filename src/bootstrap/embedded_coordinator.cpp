#include "bootstrap/embedded_coordinator.hpp"

#include <pthread.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>

#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/signal_block.hpp"
#include "base/text.hpp"
#include "control/coordinator/server.hpp"

namespace tutti::detail {

namespace {

std::atomic<bool> rank_zero_is_in_job = false;

class EmbeddedCoordinator {
public:
    EmbeddedCoordinator(int size, SocketListener listener, std::string key, const Settings& settings)
        : server_(context_, size, std::move(listener), std::move(key), {}),
          stall_warning_(settings.stall_warning),
          timeout_(settings.timeout) {
        server_.trace_to(settings.trace);
        resume();
    }

    ~EmbeddedCoordinator() {
        pause();
        if (!rank_zero_is_in_job) report_failure([this] { await_other_ranks(); });
    }

    void pause() noexcept {
        context_.stop();
        if (thread_.joinable()) thread_.join();
        context_.restart();
    }

    void resume() {
        const SignalBlock block;
        thread_ = std::thread([this] {
            pthread_setname_np(pthread_self(), "tutti-coord");
            report_failure([this] { context_.run(); });
        });
    }

    /// A child that kept the sockets open would hide its parent's death. Asio must not close them, since it would also
    /// take them out of the epoll set that the two share.
    void abandon() noexcept {
        for (const int socket : server_.descriptors()) ::close(socket);
    }

    // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail
    void report_failure(const auto& action) noexcept {
        try {
            action();
        } catch (const std::exception& error) {
            log_error(std::string("the coordinator has failed: ") + error.what());
            server_.close();
        }
    }

private:
    void await_other_ranks() {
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

    boost::asio::io_context context_;
    CoordinatorServer server_;
    std::chrono::milliseconds stall_warning_;
    std::chrono::milliseconds timeout_;
    std::thread thread_;
};

// Made when the library is loaded, and so destroyed after the program's own objects, a static Runtime included.
std::mutex fork_mutex;
std::unique_ptr<EmbeddedCoordinator> embedded;

void before_fork() noexcept {
    fork_mutex.lock();
    if (embedded) embedded->pause();
}

void after_fork_in_parent() noexcept {
    if (embedded) embedded->report_failure([] { embedded->resume(); });
    fork_mutex.unlock();
}

void after_fork_in_child() noexcept {
    if (embedded) embedded.release()->abandon();
    fork_mutex.unlock();
}

}  // namespace

void start_embedded_coordinator(int size, SocketListener listener, std::string key, const Settings& settings) {
    [[maybe_unused]] static const int once = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    const std::scoped_lock hold(fork_mutex);
    embedded = std::make_unique<EmbeddedCoordinator>(size, std::move(listener), std::move(key), settings);
}

void end_embedded_coordinator() noexcept {
    const std::scoped_lock hold(fork_mutex);
    embedded.reset();
}

void set_embedding_rank_in_job(bool is_in_job) noexcept { rank_zero_is_in_job = is_in_job; }

}  // namespace tutti::detail
