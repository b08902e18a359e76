#include "actors/runtime/process.hpp"

#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "actors/runtime/callback.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"
#include "bootstrap/embedded_coordinator.hpp"
#include "bootstrap/environment.hpp"

namespace tutti::detail {

std::shared_ptr<Process> Process::join(const Config& config, uv_loop_t* program_loop) try {
    keep_memory_reserve();
    auto process = std::make_shared<Process>(read_settings(config));
    const LogLevel level = process->settings_.log_level;
    const LogScope unplaced({.least = level});
    const Placement placement = read_placement(config, process->settings_.ports);
    const LogScope placed({placement.is_alone() ? -1 : placement.rank, level});
    process->listing_.emplace(!placement.is_from_code && !placement.is_alone());
    const unsigned shortages = coordinator_memory_shortages();
    try {
        process->start(placement, program_loop);
    } catch (...) {
        process->shut_down();
        drain_log();
        if (placement.rank == 0 && coordinator_memory_shortages() != shortages) throw_out_of_memory();
        throw;
    }
    return process;
} catch (const std::system_error& error) {
    throw Error(Errc::system, fmt::format("cannot join the job: {}; see `ulimit -u` and `ulimit -v`", error.what()));
}

void Process::start(const Placement& placement, uv_loop_t* program_loop) {
    if (placement.rank == 0) std::ranges::for_each(unknown_variable_warnings(), log_warning);
    joined_ = detail::join(settings_, placement);
    coordinator_.emplace(std::move(joined_.control), joined_.rank, settings_.liveness);

    Rails::Transports transports(std::max<std::size_t>(joined_.rails.size(), 1));
    for (std::size_t rail = 0; rail < transports.size(); ++rail) {
        for (int peer = 0; peer < std::ssize(joined_.ranks); ++peer)
            transports[rail].push_back(joined_.transport_to(peer, rail));
    }

    rank_state_.emplace(static_cast<Driver&>(*this), transports,
                        RankState::Setup{joined_.rank, joined_.ranks, settings_, coordinator_->exists()});
    rank_state_->engine().share_work_with(joined_.helpers.get());
    device_ = std::make_shared<gpu::RankDevice>(joined_.gpu_unavailable_reason);
    const bool is_encrypted = !joined_.encryption_reason.empty();  // which a device library's own connections cannot be
    rank_state_->context().devices = gpu::Backend::make(
        rank_state_->engine(), device_,
        {joined_.ranks[rank()].machine, settings_.library_crosses_hosts && !is_encrypted, settings_.liveness});
    if (!settings_.trace.empty()) {
        recorder_ = tracing_.emplace(joined_.rank, joined_.trace, *coordinator_, settings_.trace).recorder();
        rank_state_->engine().trace_to(*recorder_);
    }
    scheduler_.start(std::shared_ptr<Scheduler>(shared_from_this(), &scheduler_), *rank_state_, joined_, program_loop);
    progress_thread_.emplace(scheduler_, *rank_state_, *coordinator_, joined_);

    listing_->publish(*this);
    log(LogLevel::info, fmt::format("has joined a job of {}, as process {} on its host {}",
                                    ranks_text(joined_.world.members), ::getpid(), joined_.ranks[rank()].host));
}

Completion* Process::offload(std::unique_ptr<Work>& work) {
    const std::scoped_lock hold(scheduler_.engine_lock());
    return is_open_ ? workers_.submit(work) : nullptr;
}

Future<> Process::start_in_background(const char* name, std::function<void()> work) {
    std::optional<std::size_t> left_out;
    with_open_state([&](RankState& state) { left_out = state.sets().left_out(); });
    if (!left_out) throw Error(Errc::closed, "this process is not in the job");
    return background_jobs_.start(name, std::move(work), *left_out);
}

bool Process::has_offloaded_work() { return lock_at_exit() && !workers_.is_idle(); }

std::vector<std::string> Process::flight_record() {
    if (scheduler_.is_forked) return {};
    const std::scoped_lock hold(scheduler_.engine_lock());
    return rank_state_ ? rank_state_->sets().flight_record().lines() : last_flight_record_;
}

void Process::log_flight_record() noexcept try {
    if (settings_.flight_recorder == 0 || has_logged_flight_record_.exchange(true)) return;
    const LogScope scope(scheduler_.log_identity());
    bool is_healthy = false;
    with_state([&](RankState& state) { is_healthy = !state.sets().has_failures(); });
    if (is_healthy) return;
    const std::vector<std::string> lines = flight_record();
    const std::span shown = std::span(lines).last(std::min<std::size_t>(lines.size(), settings_.flight_recorder));
    if (!shown.empty()) log_error(fmt::format("its last operations:\n    {}", fmt::join(shown, "\n    ")));
} catch (const std::bad_alloc&) {
    log_error("its last operations cannot be listed, for lack of memory");
} catch (const std::exception& error) {
    log_error(error.what());
}

void Process::connect_newcomers(const Reconfigured& admission) {
    for (const int newcomer : joined_.add_replacements(admission)) {
        std::vector<Transport*> transports;
        Rails& rails = rank_state_->engine().rails();
        for (std::size_t rail = 0; rail < rails.count(); ++rail)
            transports.push_back(joined_.transport_to(newcomer, rail));
        rails.connect(newcomer, transports);
    }
}

void Process::halt_for_memory() {
    with_open_state([](RankState& /*state*/) { throw std::bad_alloc(); });
    throw_out_of_memory();
}

void Process::on_halted() noexcept {
    coordinator_->drop_out();
    scheduler_.progress().on_halted();
}

/// Throws if this thread may not leave now, and has then changed nothing.
void Process::begin_leaving(bool awaits_callbacks) {
    const std::scoped_lock hold(scheduler_.engine_lock());
    if (!is_open_) return;
    const Loop& loop = scheduler_.loop_for("Runtime::leave");
    const bool follows_another_thread = scheduler_.is_leaving && Loop::running() != &loop;
    if (!follows_another_thread && !(awaits_callbacks && loop.is_run_by_other_callback())) loop.require_may_leave();
    scheduler_.is_leaving = true;
}

std::shared_ptr<Failure> Process::leave(bool abort_first) {
    if (scheduler_.is_forked) return nullptr;
    const std::shared_ptr<Process> kept = shared_from_this();  // another thread's `leave` may return from now on
    begin_leaving(!abort_first);
    Callback::stop_counting_this_thread(scheduler_);
    const std::scoped_lock one_at_a_time(leaving_);
    const LogScope scope(scheduler_.log_identity());
    std::unique_lock hold(scheduler_.engine_lock());
    if (!is_open_) return nullptr;
    Loop& loop = scheduler_.loop_for("Runtime::leave");
    if (!abort_first) await_callbacks(hold);  // while they can still call the sets
    hold.unlock();
    loop.prepare_to_leave();
    background_jobs_.wait();
    hold.lock();
    if (!is_open_) return nullptr;
    is_open_ = false;
    stop_listening();
    if (abort_first) rank_state_->attempt([&] { rank_state_->abort_all(); });
    scheduler_.drain(hold, [&] { return is_idle() && workers_.is_idle(); });
    await_callbacks(hold);
    deliver_and_sign_off(hold);

    std::shared_ptr<Failure> unseen = scheduler_.escaped() ? scheduler_.escaped() : unseen_failure();
    if (rank_state_->sets().has_failures())
        if_memory_allows([&] { last_flight_record_ = rank_state_->sets().flight_record().lines(); });
    hold.unlock();
    shut_down();
    log(LogLevel::info, "has left the job");
    return unseen;
}

void Process::await_callbacks(std::unique_lock<EngineLock>& hold) {
    using std::chrono::milliseconds;
    // A callback that blocks in a receive without a deadline may be owed a reply, or may be listening for what never
    // comes. So while callbacks run, each such receive gets this long. When only listeners remain, all end at once.
    const milliseconds grace = std::min(milliseconds(2000), settings_.timeout / 4);
    auto grace_end = RunClock::now();
    bool has_grace = is_open_;
    const auto have_ended = [&] {
        if (scheduler_.callbacks == 0) {
            if (scheduler_.listeners == 0) return true;
            has_grace = false;
        }
        if (const auto now = RunClock::now(); !has_grace || now >= grace_end) {
            stop_listening(has_grace);
            grace_end = now + grace;
        }
        return false;
    };
    for (milliseconds waited{}; !has_given_up_callbacks_;) {
        const milliseconds period = std::min(settings_.stall_warning, settings_.timeout - waited);
        scheduler_.progress().poll_until(hold, period, have_ended);
        if (have_ended()) return;
        waited += period;
        const std::string wait =
            fmt::format("leaving has waited {} for the program's callbacks", duration_text(waited));
        if (waited < settings_.timeout) {
            log_warning(wait);
            continue;
        }
        has_given_up_callbacks_ = true;
        hold.unlock();
        scheduler_.note_escaped(Failure::of({Errc::timeout, wait + ", and has gone on without them", {rank()}}));
        hold.lock();
    }
}

/// The result does not own the lock if the rank is not open, or the lock is not to be had.
std::unique_lock<EngineLock> Process::lock_at_exit() {
    if (scheduler_.is_forked) return {};
    // A signal handler may have called `exit` on the very thread that has the engine lock.
    std::unique_lock hold(scheduler_.engine_lock(), std::defer_lock);
    for (const Deadline deadline(std::chrono::milliseconds(500)); !hold.try_lock();) {
        if (deadline.has_passed()) return {};
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (!is_open_) return {};
    return hold;
}

void Process::stop_listening_at_exit() {
    const LogScope scope(scheduler_.log_identity());
    std::unique_lock hold = lock_at_exit();
    if (!hold) return;
    stop_listening();
    hold.unlock();
    background_jobs_.wait();
}

void Process::leave_at_exit() {
    const LogScope scope(scheduler_.log_identity());
    std::unique_lock hold = lock_at_exit();
    if (!hold) return;
    stop_listening();
    if (!is_idle()) return;
    is_open_ = false;
    deliver_and_sign_off(hold);
    if (const auto failure = unseen_failure()) failure->log_if_unseen();
}

void Process::stop_listening(bool spares_recent) noexcept {
    rank_state_->attempt([&] { rank_state_->sets().on_leaving(spares_recent); });
}

std::shared_ptr<Failure> Process::unseen_failure() noexcept {
    std::shared_ptr<Failure> unseen = background_jobs_.unseen_failure(rank_state_->sets().left_out());
    if (!unseen) rank_state_->attempt([&] { unseen = rank_state_->sets().unseen_failure(); });
    const std::shared_ptr<Failure>& halt = rank_state_->halt_failure();
    return halt && !halt->seen ? halt : unseen;
}

bool Process::is_idle() noexcept {
    return !rank_state_->engine().has_operations() && rank_state_->reconfiguration_calls().is_idle();
}

void Process::deliver_and_sign_off(std::unique_lock<EngineLock>& hold) {
    Progress& progress = scheduler_.progress();
    const auto is_delivered = [&] {
        bool is_done = true;
        rank_state_->attempt([&] { is_done = rank_state_->is_delivered(); });
        return is_done;
    };
    const RunTime deadline = rank_state_->context().now + std::min(settings_.timeout, longest_timeout);
    do {
        progress.poll_until(hold, rank_state_->delivery_limit(), is_delivered);
    } while (!is_delivered() && rank_state_->has_seen_busy_peer() && rank_state_->context().now < deadline);
    const RunTime limit = rank_state_->sign_off_limit(coordinator_->has_standby());
    if (tracing_) {
        tracing_->close();
        progress.poll_until(hold, limit, [&] { return tracing_->is_delivered(); });
        if (!tracing_->is_delivered()) log_warning("its trace lacks the last events, which were not written in time");
    }
    rank_state_->attempt([&] { rank_state_->sign_off(); });
    progress.poll_until(hold, limit, [&] { return rank_state_->has_signed_off(); });
}

void Process::shut_down() noexcept {
    listing_.reset();
    progress_thread_.reset();
    std::unique_lock hold(scheduler_.engine_lock());
    scheduler_.stop();
    rank_state_.reset();
    tracing_.reset();
    coordinator_.reset();
    joined_.control = {};
    joined_.loopback.reset();
    joined_.shm.reset();
    joined_.rails.clear();
    joined_.helpers.reset();
    hold.unlock();
    joined_.own_coordinator = {};
    pause_detector_.reset();
}

}  // namespace tutti::detail
