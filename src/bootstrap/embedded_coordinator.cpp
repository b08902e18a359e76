#include "bootstrap/embedded_coordinator.hpp"

#include <unistd.h>

#include <atomic>

#include "base/deadline.hpp"
#include "base/keep_for_ever.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "control/control_thread.hpp"
#include "control/coordinator/server.hpp"

namespace tutti::detail {

namespace {

constinit std::atomic<unsigned> coordinators_out_of_memory = 0;

}  // namespace

unsigned coordinator_memory_shortages() noexcept { return coordinators_out_of_memory; }

class CoordinatorLease::Embedded {
public:
    Embedded(int size, SocketListener listener, std::string key, const Settings& settings, Serves serves)
        : server_(thread_.context(), size, std::move(listener), std::move(key), {}) {
        server_.trace_to(settings.trace);
        if (serves == Serves::one_job) server_.serve_one_job();
        thread_.start("tutti-coord", [this](const std::exception_ptr& thrown) {
            try {
                std::rethrow_exception(thrown);
            } catch (const std::bad_alloc&) {
                ++coordinators_out_of_memory;
                log_error("the coordinator is out of memory");
            } catch (const std::exception& error) {
                if_memory_allows([&] { log_error(std::string("the coordinator has failed: ") + error.what()); });
            }
            server_.close();
        });
    }

    bool is_in_forked_child() const noexcept { return ::getpid() != process_; }

    /// A process that is joining may have come for this rank's next job. It tries again if it is told that this one has
    /// closed, or if its request cannot leave.
    void close() {
        thread_.stop();  // before anything that can throw
        const Fault closed{Errc::closed, "the job cannot start: rank 0 has left", {0}};
        server_.stop_admitting(closed);
        server_.dismiss_newcomers(closed);
        // Ranks mostly leave together. Without a shared file system, a successor would put their last events in a file
        // on its own host.
        const Deadline deadline(std::chrono::seconds(1));
        while (server_.expects_trace() && thread_.context().run_one_until(deadline.end()) > 0) {
        }
        server_.hand_over();
    }

private:
    pid_t process_ = ::getpid();
    ControlThread thread_;
    CoordinatorServer server_;
};

CoordinatorLease::CoordinatorLease(int size, SocketListener listener, std::string key, const Settings& settings,
                                   Serves serves)
    : coordinator_(new Embedded(size, std::move(listener), std::move(key), settings, serves)) {}

void CoordinatorLease::Closer::operator()(Embedded* coordinator) const noexcept {
    std::unique_ptr<Embedded> owned(coordinator);
    if (owned->is_in_forked_child()) return keep_for_ever(std::move(owned));
    try {
        owned->close();
    } catch (const std::bad_alloc&) {
        log_error("the coordinator is out of memory");
    } catch (const std::exception& error) {
        log_error(error.what());
    }
}

}  // namespace tutti::detail
