#include <tutti/runtime.hpp>

#include <cstdlib>
#include <exception>
#include <optional>

#include "actors/runtime/callback.hpp"
#include "actors/runtime/process.hpp"
#include "actors/runtime/set_handle.hpp"
#include "api/exit.hpp"
#include "base/descriptor.hpp"
#include "base/keep_for_ever.hpp"
#include "base/log.hpp"

namespace tutti {

namespace {

/// A program may make its libuv loop before the runtime, and that loop must not take the descriptors 0 to 2.
[[gnu::constructor]] void open_streams_at_load() { detail::open_standard_streams(); }

void leave_and_log(detail::Process& process, bool is_unwinding) {
    const auto failure = process.leave(is_unwinding);
    if (failure) failure->log_if_unseen();
    if (failure || is_unwinding) process.log_flight_record();
}

}  // namespace

Runtime::Runtime() : Runtime(Config{}) {}

Runtime::Runtime(const Config& config) : Runtime(config, nullptr) {}

Runtime::Runtime(uv_loop_s& loop, const Config& config) : Runtime(config, &loop) {}

Runtime::Runtime(const Config& config, uv_loop_s* loop) try {
    detail::open_standard_streams();
    process_ = detail::Process::join(config, loop);
    try {
        world_ = std::make_shared<detail::SetHandle>(process_, process_->joined().world);
    } catch (const std::exception& error) {
        process_->with_state([&](detail::RankState& state) { state.halt(error); });
        process_->leave(true);
        detail::drain_log();
        throw;
    }
    detail::watch_for_exit(this, *process_);
    detail::flush_log();
} catch (const std::bad_alloc&) {
    detail::throw_out_of_memory();
}

Runtime::~Runtime() {
    if (process_->scheduler().is_forked) {
        // The process is leaked, since its destructors would join a thread that is not there, and close what is the
        // parent's.
        detail::keep_for_ever(process_);
        return;
    }
    const detail::LogScope scope(process_->scheduler().log_identity());
    try {
        // `exit` is destroying a static runtime, and waits for no offloaded function.
        if (detail::Callback::is_exiting() && process_->has_offloaded_work()) {
            detail::keep_for_ever(process_);
            process_->leave_at_exit();
            detail::drain_log();
            return;
        }
        leave_and_log(*process_, std::uncaught_exceptions() > 0);
    } catch (const std::exception& error) {
        // A runtime that is destroyed under its own loop, as `exit` does to a static one, is leaked as well.
        detail::keep_for_ever(process_);
        detail::log_error(error.what());
    }
    world_.reset();
    process_.reset();
    detail::drain_log();
}

ProcessSet Runtime::world() const { return detail::Access::make<ProcessSet>(world_); }

std::string_view Runtime::transport_to(int world_rank) const {
    const detail::Joined& joined = process_->joined();
    if (world_rank < 0 || world_rank >= std::ssize(joined.ranks) || joined.ranks[world_rank].host < 0)
        throw Error(Errc::invalid_argument, fmt::format("the job has no rank {}", world_rank));
    if (const detail::Transport* transport = joined.transport_to(world_rank)) return transport->name();
    throw Error(Errc::closed, "this rank has left the job");
}

std::vector<std::string> Runtime::flight_record() const try {
    return process_->flight_record();
} catch (const std::bad_alloc&) {
    detail::throw_out_of_memory();
}

void Runtime::leave() {
    const auto failure = process_->leave(false);
    detail::drain_log();
    if (failure) failure->raise();
}

void Runtime::run_to_end(Task<> task) { process_->scheduler().loop_for("Runtime::run").run(std::move(task)); }

void Runtime::spawn(Task<> task) { process_->scheduler().loop_for("Runtime::spawn").detach(std::move(task)); }

void detail::leave_after_exception(const Runtime& runtime) {
    Process& process = Access::handle_of(runtime.world()).process();
    const LogScope scope(process.scheduler().log_identity());
    leave_and_log(process, true);
    drain_log();
}

int detail::run_main(const Config& config, const std::function<int(Runtime&)>& body) noexcept {
    std::optional<Runtime> runtime;  // outlives the handlers, so a cause is printed before the others hear of it
    std::shared_ptr<Process> process;
    std::optional<LogScope> scope;
    std::string cause;
    try {
        runtime.emplace(config);
        process = Access::handle_of(runtime->world()).process().shared_from_this();
        scope.emplace(process->scheduler().log_identity());
        const int status = body(*runtime);
        runtime->leave();
        return status;
    } catch (const std::exception& error) {
        log_error(error.what());
        const auto* const own = dynamic_cast<const Error*>(&error);
        if (own == nullptr || !is_secondary(own->code())) if_memory_allows([&] { cause = error.what(); });
    } catch (...) {
        log_error("an exception of unknown type escaped");
    }
    flush_log();
    if (process) process->with_state([&](RankState& state) { state.note_exception(cause); });
    if (process) process->log_flight_record();
    return 1;
}

}  // namespace tutti
