#include "bootstrap/embedded_coordinator.hpp"

#include <unistd.h>

#include "base/keep_for_ever.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "control/control_thread.hpp"
#include "control/coordinator/server.hpp"

namespace tutti::detail {

class CoordinatorLease::Embedded {
public:
    Embedded(int size, SocketListener listener, std::string key, const Settings& settings)
        : server_(thread_.context(), size, std::move(listener), std::move(key), {}) {
        server_.trace_to(settings.trace);
        thread_.start("tutti-coord", [this](const std::exception_ptr& thrown) {
            server_.close();
            try {
                std::rethrow_exception(thrown);
            } catch (const std::exception& error) {
                if (!if_memory_allows([&] { log_error(std::string("the coordinator has failed: ") + error.what()); }))
                    log_error("the coordinator is out of memory");
            }
        });
    }

    bool is_in_forked_child() const noexcept { return ::getpid() != process_; }

    /// A process that is joining may have come for this rank's next job. It tries again if it is told that this one has
    /// closed, so it gets a moment in which to ask.
    void close() {
        constexpr std::chrono::milliseconds time_to_ask{200};
        thread_.stop();
        server_.stop_admitting({Errc::closed, "the job cannot start: rank 0 has left", {0}});
        const auto deadline = std::chrono::steady_clock::now() + time_to_ask;
        while (server_.expects_joins() && thread_.context().run_one_until(deadline) > 0) {
        }
    }

private:
    pid_t process_ = ::getpid();
    ControlThread thread_;
    CoordinatorServer server_;
};

CoordinatorLease::CoordinatorLease(int size, SocketListener listener, std::string key, const Settings& settings)
    : coordinator_(new Embedded(size, std::move(listener), std::move(key), settings)) {}

void CoordinatorLease::Closer::operator()(Embedded* coordinator) const noexcept {
    std::unique_ptr<Embedded> owned(coordinator);
    if (owned->is_in_forked_child()) return keep_for_ever(std::move(owned));
    try {
        owned->close();
    } catch (const std::exception& error) {
        log_error(error.what());
    }
}

}  // namespace tutti::detail
