#include "actors/runtime/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/embedded_coordinator.hpp"
#include "bootstrap/environment.hpp"

namespace tutti::detail {

namespace {

std::atomic<bool> process_exists = false;
std::atomic<Process*> current_process = nullptr;

}  // namespace

Process::Process(const Config& config, uv_loop_t* program_loop) : settings_(read_settings(config)) {
    if (process_exists.exchange(true)) {
        throw Error(Errc::invalid_argument,
                    "this process has a Runtime already, or is the forked child of one that has");
    }
    try {
        start(program_loop);
    } catch (...) {
        shut_down();
        throw;
    }
}

void Process::start(uv_loop_t* program_loop) {
    set_log_level(settings_.log_level);
    const Placement placement = read_placement(settings_.ports);
    if (!placement.is_alone()) set_log_rank(placement.rank);
    if (placement.rank == 0) std::ranges::for_each(unknown_variable_warnings(), log_warning);
    joined_ = join(settings_, placement);

    Rails::Transports transports(std::max<std::size_t>(joined_.rails.size(), 1));
    for (std::size_t rail = 0; rail < transports.size(); ++rail) {
        for (int peer = 0; peer < std::ssize(joined_.ranks); ++peer)
            transports[rail].push_back(joined_.transport_to(peer, rail));
    }

    coordinator_.emplace(std::move(joined_.coordinator));
    rank_state_.emplace(static_cast<Driver&>(*this), transports,
                        RankState::Setup{joined_.rank, joined_.ranks, settings_, coordinator_->exists()});
    rank_state_->context().devices =
        gpu::Backend::make(rank_state_->engine(), {joined_.gpu_unavailable_reason, joined_.ranks[rank()].machine,
                                                   settings_.nccl_across_hosts, settings_.liveness});
    if (!settings_.trace.empty())
        rank_state_->engine().trace_to(
            tracing_.emplace(joined_.rank, joined_.trace, *coordinator_, settings_.trace).recorder());
    scheduler_.start(*rank_state_, joined_, program_loop);
    progress_thread_.emplace(scheduler_, *rank_state_, *coordinator_, tracing_ ? &*tracing_ : nullptr, joined_,
                             joined_.gpu_unavailable_reason.empty());

    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, on_fork_in_child);
    current_process = this;
    set_embedding_rank_in_job(true);
    log(LogLevel::info, fmt::format("has joined a job of {}, as process {} on its host {}",
                                    ranks_text(joined_.world.members), ::getpid(), joined_.ranks[rank()].host));
}

Process* Process::current() noexcept { return current_process; }

void Process::on_fork_in_child() noexcept {
    Process* const process = current_process.exchange(nullptr);
    if (process == nullptr) return;
    process->scheduler_.is_forked = true;
    Recorder::forget_in_child();
    // A child that kept this open would hide its parent's death.
    if (process->coordinator_->exists()) ::close(process->coordinator_->descriptor());
}

Completion* Process::offload(std::unique_ptr<Work> work) {
    const std::scoped_lock hold(scheduler_.engine_lock());
    return is_open_ ? progress_thread_->workers().submit(std::move(work)) : nullptr;
}

std::vector<std::string> Process::flight_record() {
    if (scheduler_.is_forked) return {};
    const std::scoped_lock hold(scheduler_.engine_lock());
    return rank_state_ ? rank_state_->sets().flight_record().lines() : last_flight_record_;
}

void Process::log_flight_record() noexcept try {
    if (settings_.flight_recorder == 0 || has_logged_flight_record_.exchange(true)) return;
    bool is_healthy = false;
    with_state([&](RankState& state) { is_healthy = !state.sets().has_failures(); });
    if (is_healthy) return;
    const std::vector<std::string> lines = flight_record();
    const std::span shown = std::span(lines).last(std::min<std::size_t>(lines.size(), settings_.flight_recorder));
    if (!shown.empty()) log_error(fmt::format("its last operations:\n    {}", fmt::join(shown, "\n    ")));
} catch (const std::exception& error) {
    log_error(error.what());
}

void Process::connect_newcomers(const Reconfigured& admission) try {
    for (const int newcomer : joined_.add_replacements(admission)) {
        std::vector<Transport*> transports;
        Rails& rails = rank_state_->engine().rails();
        for (std::size_t rail = 0; rail < rails.count(); ++rail)
            transports.push_back(joined_.transport_to(newcomer, rail));
        rails.connect(newcomer, transports);
    }
} catch (const std::exception& error) {
    rank_state_->on_engine_error(error);
}

std::shared_ptr<Failure> Process::leave(bool abort_first) {
    if (scheduler_.is_forked) return nullptr;
    std::unique_lock hold(scheduler_.engine_lock());
    if (!is_open_) return nullptr;
    Loop& loop = scheduler_.loop_for("Runtime::leave");
    hold.unlock();
    loop.prepare_to_leave();
    hold.lock();
    if (!is_open_) return nullptr;
    is_open_ = false;
    rank_state_->sets().on_leaving();
    if (abort_first) rank_state_->abort_all();
    scheduler_.drain(hold, [&] { return is_idle(); });
    deliver_and_sign_off(hold);

    std::shared_ptr<Failure> unseen = loop.escaped() ? loop.escaped() : rank_state_->sets().unseen_failure();
    if (rank_state_->sets().has_failures()) last_flight_record_ = rank_state_->sets().flight_record().lines();
    hold.unlock();
    shut_down();
    log(LogLevel::info, "has left the job");
    return unseen;
}

void Process::leave_at_exit() {
    if (scheduler_.is_forked) return;
    // A signal handler may have called `exit` on the very thread that has the engine lock.
    std::unique_lock hold(scheduler_.engine_lock(), std::defer_lock);
    for (int turn = 0; !hold.try_lock(); ++turn, std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
        if (turn == 500) return;
    }
    if (!is_open_) return;
    rank_state_->sets().on_leaving();
    if (!is_idle()) return;
    is_open_ = false;
    deliver_and_sign_off(hold);
    if (const auto failure = rank_state_->sets().unseen_failure()) failure->log_if_unseen();
    set_embedding_rank_in_job(false);
}

bool Process::is_idle() noexcept {
    return !rank_state_->engine().has_operations() && progress_thread_->workers().is_idle() &&
           rank_state_->reconfiguration_calls().is_idle();
}

void Process::deliver_and_sign_off(std::unique_lock<EngineLock>& hold) {
    Progress& progress = scheduler_.progress();
    progress.poll_until(hold, rank_state_->delivery_limit(), [&] { return rank_state_->is_delivered(); });
    if (tracing_) {
        tracing_->close();
        progress.poll_until(hold, settings_.liveness, [&] { return tracing_->is_delivered(); });
    }
    rank_state_->sign_off();
    progress.poll_until(hold, settings_.liveness, [&] { return rank_state_->has_signed_off(); });
}

void Process::shut_down() noexcept {
    current_process = nullptr;
    set_embedding_rank_in_job(false);
    progress_thread_.reset();
    const std::scoped_lock hold(scheduler_.engine_lock());
    scheduler_.stop();
    rank_state_.reset();
    tracing_.reset();
    coordinator_.reset();
    joined_.coordinator.reset();
    joined_.loopback.reset();
    joined_.shm.reset();
    joined_.rails.clear();
    process_exists = false;
}

}  // namespace tutti::detail
