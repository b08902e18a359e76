#include "actors/runtime/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "actors/runtime/cpu_quota.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/embedded_coordinator.hpp"
#include "bootstrap/environment.hpp"

namespace tutti::detail {

namespace {

// A longer gap between two ticks means that the process was paused.
constexpr std::chrono::seconds longest_tick{1};

std::atomic<bool> process_exists = false;
std::atomic<Process*> current_process = nullptr;

[[gnu::cold, gnu::noinline]] Completion* refused(Errc code, std::string_view message) {
    return Completion::failed(Failure::of(Error(code, std::string(message))));
}

[[gnu::noinline]] void mark_caller(const SetHandle& set, const Call& call) {
    const History& history = set.actor()->collectives().history();
    const Signature* const last = history.end() > 0 ? &history[history.end() - 1] : nullptr;
    set.actor()->mark_calls(set.callers().mark_call(call, last));
}

}  // namespace

class Process::Offloaded final : public Completion, public ProgressThread::Job {
public:
    explicit Offloaded(std::unique_ptr<Work> work) noexcept : work_(std::move(work)) {}

private:
    void run() noexcept override {
        try {
            work_->run();
        } catch (...) {
            failure = std::make_shared<Failure>(std::current_exception());
        }
        work_.reset();
    }

    void on_run() noexcept override {
        --process->offloaded_;
        process->finish(*this);
    }

    std::unique_ptr<Work> work_;
};

// Joining.

Process::Process(const Config& config, uv_loop_t* host) : settings_(read_settings(config)) {
    if (process_exists.exchange(true)) {
        throw Error(Errc::invalid_argument,
                    "this process has a Runtime already, or is the forked child of one that has");
    }
    try {
        start(host);
    } catch (...) {
        shut_down();
        throw;
    }
}

void Process::start(uv_loop_t* host) {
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
    std::vector<int> descriptors;
    if (joined_.shm) descriptors.push_back(joined_.shm->descriptor());
    for (const auto& rail : joined_.rails) descriptors.push_back(rail->descriptor());

    coordinator_.emplace(std::move(joined_.coordinator));
    rank_state_.emplace(
        static_cast<Driver&>(*this), transports,
        RankState::Setup{joined_.rank, joined_.ranks, settings_, coordinator_->exists(), joined_.gpu_obstacle});
    if (!settings_.trace.empty())
        rank_state_->engine().trace_to(
            tracing_.emplace(joined_.rank, joined_.trace, *coordinator_, settings_.trace).recorder());
    progress_.emplace(engine_lock_, rank_state_->engine(), static_cast<Progress::Owner&>(*this),
                      joined_.ranks[joined_.rank].crowded, is_throttled(joined_.ranks, joined_.rank));
    loop_ = Loop::make(engine_lock_, *progress_, host);
    progress_thread_.emplace(engine_lock_, *progress_, *coordinator_, static_cast<ProgressThread::Listener&>(*this),
                             descriptors, settings_.liveness, joined_.gpu_obstacle.empty());

    for (const Message& message : std::exchange(joined_.early_messages, {})) on_message(message);

    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, on_fork_in_child);
    progress_thread_->start();
    current_process = this;
    set_embedding_rank_in_job(true);
    log(LogLevel::info, fmt::format("has joined a job of {}, as process {} on its host {}",
                                    ranks_text(joined_.world.members), ::getpid(), joined_.ranks[rank()].host));
}

Process::~Process() = default;

Process* Process::current() noexcept { return current_process; }

void Process::on_fork_in_child() noexcept {
    Process* process = current_process;
    if (process == nullptr || std::exchange(process->forked_, true)) return;
    Recorder::forget_in_child();
    // A child that kept this open would hide its parent's death.
    if (process->coordinator_->exists()) ::close(process->coordinator_->descriptor());
}

Membership Process::membership_of(std::vector<int> members) const {
    return view_of_set(std::move(members), joined_.rank, joined_.ranks, settings_, &joined_.tuning);
}

std::string_view Process::transport_to(int rank) const {
    if (rank < 0 || rank >= std::ssize(joined_.ranks) || joined_.ranks[rank].host < 0) {
        throw Error(Errc::invalid_argument, fmt::format("the job has no rank {}", rank));
    }
    const Transport* transport = joined_.transport_to(rank);
    if (transport == nullptr) throw Error(Errc::closed, "this rank has left the job");
    return transport->name();
}

// The program's calls.

SetActor* Process::open_set(SetId id, std::shared_ptr<const Membership> membership) {
    if (forked_) return nullptr;
    if (is_logged(LogLevel::debug))
        log(LogLevel::debug, fmt::format("has made a set of {}", ranks_text(membership->members)));
    const std::scoped_lock hold(engine_lock_);
    return state_ == State::open ? &rank_state_->sets().open(id, std::move(membership)) : nullptr;
}

void Process::close_set(SetId id) noexcept {
    if (forked_) return;
    const std::scoped_lock hold(engine_lock_);
    if (rank_state_) rank_state_->sets().close(id);
}

void Process::forgo_set(SetId id, const std::vector<int>& possible_members) noexcept {
    if (forked_) return;
    const std::scoped_lock hold(engine_lock_);
    if (rank_state_) rank_state_->sets().forgo(id, possible_members);
}

std::shared_ptr<Failure> Process::failure_of(const SetHandle& set) {
    if (forked_ || set.actor() == nullptr) return nullptr;
    const std::scoped_lock hold(engine_lock_);
    return state_ == State::open ? set.actor()->failure() : nullptr;
}

Completion* Process::await_failure(const SetHandle& set, const std::source_location& where) {
    if (forked_) return refused(Errc::closed, "a forked child is not a rank of its parent's job");
    const std::scoped_lock hold(engine_lock_);
    if (state_ != State::open || set.actor() == nullptr) return refuse(set, "when_failed", where);
    if (set.actor()->failure()) return Completion::failed(nullptr);
    Completion* const completion = set.actor()->failure_waits().add();
    completion->process = this;
    return completion;
}

void Process::abort_set(const SetHandle& set, std::string_view reason) {
    if (forked_ || set.actor() == nullptr) return;
    constexpr std::size_t longest_reason = 1024;
    const Fault fault{Errc::aborted,
                      fmt::format("the set {{{}}} was aborted by rank {}: {}", runs_text(set.membership().members),
                                  rank(), quote(reason.substr(0, longest_reason))),
                      {rank()}};
    const std::scoped_lock hold(engine_lock_);
    if (state_ != State::open) return;
    set.actor()->fail(fault);
    set.actor()->failure()->seen = true;
}

// With the other functions that are flattened, this is all of a small call. What such a call does not need is
// `noinline`.
[[gnu::flatten]] Completion* Process::submit(const SetHandle& set, const Call& call) {
    if (forked_) [[unlikely]]
        return refused(Errc::closed, "a forked child is not a rank of its parent's job");
    const std::scoped_lock hold(engine_lock_);
    if (state_ != State::open || set.actor() == nullptr) [[unlikely]]
        return refuse(set, name_of(call.kind), call.where);
    if (!set.callers().are_as_before()) [[unlikely]]
        mark_caller(set, call);
    Operation& operation = Operation::make();
    operation.process = this;
    set.actor()->submit(call, operation);
    progress_->launch();
    return &operation;
}

Completion* Process::reconfigure(const SetHandle& set, const Call& call, Reconfigured& outcome) {
    if (forked_) return refused(Errc::closed, "a forked child is not a rank of its parent's job");
    const std::scoped_lock hold(engine_lock_);
    if (state_ != State::open || set.actor() == nullptr) return refuse(set, name_of(call.kind), call.where);
    Completion* const completion =
        rank_state_->reconfiguration_calls().start(*set.actor(), call, set.encoded_options(), outcome);
    completion->process = this;
    progress_thread_->wake();  // a parked one would be late for the call's deadlines
    return completion;
}

[[gnu::cold, gnu::noinline]] Completion* Process::refuse(const SetHandle& set, std::string_view call,
                                                         const std::source_location& where) const {
    const std::string what =
        fmt::format("{} on {{{}}} ({})", call, runs_text(set.membership().members), place_text(where));
    if (state_ != State::open)
        return refused(Errc::closed, fmt::format("{} was called after rank {} left the job", what, rank()));
    const std::string message =
        fmt::format("{} was called by rank {}, which is not a member; ask included() first", what, rank());
    return Completion::failed(Failure::of(Error(Errc::invalid_argument, message, {rank()})));
}

Completion* Process::offload(std::unique_ptr<Work> work) {
    if (forked_) return refused(Errc::closed, "a forked child has no worker threads");
    const std::scoped_lock hold(engine_lock_);
    if (state_ != State::open) return refused(Errc::closed, "offload was called after this rank left the job");
    auto* job = new Offloaded(std::move(work));
    job->process = this;
    progress_thread_->offload(*job);
    ++offloaded_;
    return job;
}

std::vector<std::string> Process::flight_record() {
    if (forked_) return {};
    const std::scoped_lock hold(engine_lock_);
    return rank_state_ ? rank_state_->sets().flight_record().lines() : last_flight_record_;
}

void Process::log_flight_record() noexcept try {
    if (forked_ || settings_.flight_recorder == 0 || has_logged_flight_.exchange(true)) return;
    if (const std::scoped_lock hold(engine_lock_); rank_state_ && !rank_state_->sets().has_failures()) return;
    const std::vector<std::string> lines = flight_record();
    const std::span shown = std::span(lines).last(std::min<std::size_t>(lines.size(), settings_.flight_recorder));
    if (!shown.empty()) log_error(fmt::format("its last operations:\n    {}", fmt::join(shown, "\n    ")));
} catch (const std::exception& error) {
    log_error(error.what());
}

// News.

[[gnu::cold, gnu::noinline]] void Process::on_tick() {
    const auto now = Backoff::Clock::now();
    run_time_ += std::min<Backoff::Clock::duration>(now - std::exchange(last_tick_, now), longest_tick);
    if (ucx_ran_out_of_descriptors()) {
        const std::size_t need = descriptor_limit() + joined_.connection_descriptors;
        rank_state_->sets().fail_all(
            {Errc::system, descriptor_shortage(fmt::format("rank {}", rank()), need), {rank()}});
    }
    rank_state_->on_tick(std::chrono::floor<RunTime>(run_time_));
}

void Process::on_message(const Message& message) {
    if (const auto* answer = std::get_if<TraceAnswer>(&message)) {
        if (tracing_) tracing_->on_answer(*answer);
        return;
    }
    rank_state_->on_message(message);
    if (rank_state_->has_signed_off()) progress_->notify();
}

void Process::on_coordinator_lost(const Error& error) {
    rank_state_->on_coordinator_lost(error);
    progress_->notify();
}

void Process::connect_newcomers(const Reconfigured& admission) try {
    for (const int stranger : joined_.meet(admission)) {
        std::vector<Transport*> transports;
        Rails& rails = rank_state_->engine().rails();
        for (std::size_t rail = 0; rail < rails.count(); ++rail)
            transports.push_back(joined_.transport_to(stranger, rail));
        rails.connect(stranger, transports);
    }
} catch (const std::exception& error) {
    on_engine_error(error);
}

// Leaving.

std::shared_ptr<Failure> Process::leave(bool abort_first) {
    if (forked_) return nullptr;
    std::unique_lock hold(engine_lock_);
    if (state_ != State::open) return nullptr;
    hold.unlock();
    loop_->prepare_to_leave();
    hold.lock();
    if (state_ != State::open) return nullptr;
    state_ = State::leaving;
    rank_state_->sets().on_leaving();
    if (abort_first) rank_state_->abort_all();
    progress_->wait(hold, [&] { return is_idle() && waiters_ == 0; });
    deliver_and_sign_off(hold);

    std::shared_ptr<Failure> unseen = loop_->escaped() ? loop_->escaped() : rank_state_->sets().unseen_failure();
    if (rank_state_->sets().has_failures()) last_flight_record_ = rank_state_->sets().flight_record().lines();
    state_ = State::left;
    hold.unlock();
    shut_down();
    log(LogLevel::info, "has left the job");
    return unseen;
}

void Process::note_exception(std::string_view text) noexcept try {
    if (forked_) return;
    const std::scoped_lock hold(engine_lock_);
    exception_ = text;
} catch (const std::bad_alloc& error) {
    log_error(error.what());
}

void Process::leave_at_exit() {
    if (forked_) return;
    // A signal's handler may have called `exit` on the very thread that has the engine lock.
    std::unique_lock hold(engine_lock_, std::defer_lock);
    for (int turn = 0; !hold.try_lock(); ++turn, std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
        if (turn == 500) return;
    }
    if (state_ != State::open || !is_idle()) return;
    state_ = State::leaving;
    deliver_and_sign_off(hold);
    if (const auto failure = rank_state_->sets().unseen_failure()) failure->log_if_unseen();
    set_embedding_rank_in_job(false);
}

bool Process::is_idle() noexcept {
    return !progress_->has_operations() && offloaded_ == 0 && rank_state_->reconfiguration_calls().is_idle();
}

void Process::deliver_and_sign_off(std::unique_lock<EngineLock>& hold) {
    progress_->poll_until(hold, rank_state_->delivery_limit(), [&] { return rank_state_->is_delivered(); });
    if (tracing_) {
        tracing_->close();
        progress_->poll_until(hold, settings_.liveness, [&] { return tracing_->is_delivered(); });
    }
    rank_state_->sign_off(exception_);
    progress_->poll_until(hold, settings_.liveness, [&] { return rank_state_->has_signed_off(); });
}

void Process::shut_down() noexcept {
    current_process = nullptr;
    set_embedding_rank_in_job(false);
    progress_thread_.reset();
    const std::scoped_lock hold(engine_lock_);
    loop_.reset();
    progress_.reset();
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
