#include "actors/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr SetId world_id = 1;

// A connection breaks when its peer goes, and then the coordinator soon says why. Only otherwise is the network blamed.
constexpr std::chrono::milliseconds breakage_limit{1000};

// A longer gap between two ticks means that the process was paused.
constexpr std::chrono::seconds longest_tick{1};

std::atomic<bool> process_exists = false;
std::atomic<Process*> current_process = nullptr;

Completion* refused(Errc code, const std::string& message) {
    return Completion::failed(Failure::of(Error(code, message)));
}

}  // namespace

class Process::Offloaded final : public Completion, public Service::Job {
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

Process::Process(const Config& config) : settings_(read_settings(config)) {
    if (process_exists.exchange(true)) {
        throw Error(Errc::invalid_argument,
                    "this process has a Runtime already, or is the forked child of one that has");
    }
    try {
        start();
    } catch (...) {
        shut_down();
        throw;
    }
}

void Process::start() {
    const Placement placement = read_placement();
    if (!placement.coordinator.empty()) set_log_rank(placement.rank);
    if (placement.rank == 0) std::ranges::for_each(unknown_variable_warnings(), log);
    joined_ = join(settings_, placement);

    std::vector<int> everyone(joined_.ranks.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    std::vector<Transport*> transport_of;
    for (const int rank : everyone) transport_of.push_back(joined_.transport_to(rank));
    std::vector<int> descriptors;
    if (joined_.shm) descriptors.push_back(joined_.shm->descriptor());
    if (joined_.ucx) descriptors.push_back(joined_.ucx->descriptor());

    link_.emplace(std::move(joined_.coordinator));
    engine_.emplace(transport_of);
    progress_.emplace(baton_, *engine_, static_cast<Progress::Owner&>(*this), joined_.ranks[joined_.rank].crowded);
    loop_.emplace(baton_, *progress_);
    service_.emplace(baton_, *progress_, *link_, static_cast<Service::Listener&>(*this), descriptors,
                     settings_.liveness);

    world_ = std::make_shared<Membership>(joined_.membership(std::move(everyone), settings_));
    sets_.try_emplace(world_id, static_cast<SetHost&>(*this), world_id, world_);
    for (const Message& message : std::exchange(joined_.news, {})) on_message(message);

    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, on_fork_in_child);
    service_->start();
    current_process = this;
}

Process::~Process() = default;

Process* Process::current() noexcept { return current_process; }

void Process::on_fork_in_child() noexcept {
    Process* process = current_process;
    if (process == nullptr || std::exchange(process->forked_, true)) return;
    // A child that kept this open would hide its parent's death.
    if (process->link_->exists()) ::close(process->link_->descriptor());
}

std::shared_ptr<SetHandle> Process::world() {
    auto handle = std::make_shared<SetHandle>(shared_from_this(), world_);
    if (forked_) return handle;
    const std::scoped_lock hold(baton_);
    if (state_ == State::open) handle->actor = &sets_.at(world_id);
    return handle;
}

std::string_view Process::transport_to(int rank) const {
    if (rank < 0 || rank >= std::ssize(joined_.ranks)) {
        throw Error(Errc::invalid_argument, fmt::format("the job has no rank {}", rank));
    }
    if (rank == joined_.rank) return "self";
    const Transport* transport = joined_.transport_to(rank);
    if (transport == nullptr) throw Error(Errc::closed, "this rank has left the job");
    return transport->name();
}

// The program's calls.

Completion* Process::submit(const SetHandle& set, const Call& call) {
    if (forked_) [[unlikely]]
        return refused(Errc::closed, "a forked child is not a rank of its parent's job");
    const std::scoped_lock hold(baton_);
    if (state_ != State::open) [[unlikely]] {
        return refused(Errc::closed, fmt::format("{} ({}) was called after rank {} left the job", name_of(call.kind),
                                                 place_text(call.where), joined_.rank));
    }
    Operation& operation = Operation::make();
    operation.process = this;
    set.actor->submit(call, operation);
    progress_->launch();
    return &operation;
}

Completion* Process::offload(std::unique_ptr<Work> work) {
    if (forked_) return refused(Errc::closed, "a forked child has no worker threads");
    const std::scoped_lock hold(baton_);
    if (state_ != State::open) return refused(Errc::closed, "offload was called after this rank left the job");
    auto* job = new Offloaded(std::move(work));
    job->process = this;
    service_->offload(*job);
    ++offloaded_;
    return job;
}

void Process::nudge() {
    if (const std::unique_lock hold(baton_, std::try_to_lock); hold && state_ != State::left) progress_->step();
}

void Process::wait(Completion& completion, bool abort_first) {
    std::unique_lock hold(baton_);
    if (completion.is_finished()) return;
    if (abort_first) completion.abort();
    progress_->wait(hold, [&] { return completion.is_finished(); });
}

void Process::run(Task<> task) {
    if (forked_ || !loop_) throw Error(Errc::closed, "Runtime::run was called in a process that is not in the job");
    loop_->run(std::move(task));
}

void Process::withdraw(std::coroutine_handle<> coroutine) {
    const std::scoped_lock hold(baton_);
    if (loop_) loop_->withdraw(coroutine);
}

void Process::on_ended(Operation& operation) noexcept {
    progress_->on_ended(operation.bytes());
    finish(operation);
}

void Process::finish(Completion& completion) noexcept {
    if (completion.awaiter) loop_->post(completion.awaiter);
    completion.finished.store(true, std::memory_order_release);  // from here on its future may free it
    progress_->notify();
}

// News.

void Process::on_tick() {
    const auto now = Patience::Clock::now();
    run_time_ += std::min<Patience::Clock::duration>(now - std::exchange(last_tick_, now), longest_tick);
    for (auto& [id, set] : sets_) set.on_tick(std::chrono::floor<RunTime>(run_time_));
    watch_breakages();
}

void Process::watch_breakages() {
    const auto now = std::chrono::floor<RunTime>(run_time_);
    for (Exchange::Breakage& breakage : engine_->exchange().take_breakages())
        breakages_.push_back({std::move(breakage), now});
    std::erase_if(breakages_, [&](const Breakage& breakage) {
        const int peer = breakage.what.peer;
        if (departure_of(peer) != nullptr) return true;
        if (now - breakage.since < breakage_limit) return false;
        const std::string reason =
            fmt::format("cannot be reached from rank {}: {}", joined_.rank, breakage.what.reason);
        // Frames have been dropped, perhaps of operations that this rank thinks done.
        for (auto& [id, set] : sets_) {
            if (set.has_member(peer)) set.fail({Errc::peer_lost, fmt::format("rank {} {}", peer, reason), {peer}});
        }
        on_gone({.rank = peer, .reason = reason});
        return true;
    });
}

void Process::on_message(const Message& message) {
    const auto set_of = [&](SetId id) {
        const auto found = sets_.find(id);
        return found == sets_.end() ? nullptr : &found->second;
    };
    if (const auto* gone = std::get_if<Gone>(&message)) {
        on_gone(*gone);
    } else if (const auto* failed = std::get_if<Failed>(&message)) {
        if (SetActor* set = set_of(failed->set)) set->on_failed(*failed);
    } else if (const auto* absent = std::get_if<Absent>(&message)) {
        if (SetActor* set = set_of(absent->set)) set->on_absent(*absent);
    } else if (const auto* inquiry = std::get_if<Inquire>(&message)) {
        const SetActor* set = set_of(inquiry->set);
        tell_coordinator(
            Answer{inquiry->inquiry, set != nullptr ? set->answer(*inquiry) : SetRecord{.set = inquiry->set}});
    } else if (const auto* refusal = std::get_if<Refused>(&message)) {
        on_coordinator_lost(Error(refusal->fault.code, refusal->fault.message, refusal->fault.ranks));
    } else if (std::holds_alternative<Farewell>(message)) {
        signed_off_ = true;
        progress_->notify();
    }
}

void Process::on_gone(const Gone& gone) {
    if (gone.rank == joined_.rank || !departures_.try_emplace(gone.rank, gone).second) return;
    engine_->exchange().peer_gone(gone.rank);
    for (auto& [id, set] : sets_) set.on_gone(gone);
}

const Gone* Process::departure_of(int rank) const noexcept {
    const auto found = departures_.find(rank);
    return found == departures_.end() ? nullptr : &found->second;
}

void Process::on_coordinator_lost(const Error& error) {
    if (std::exchange(signed_off_, true)) return;
    fail_all({error.code(), error.what(), error.ranks()});
    progress_->notify();
}

void Process::on_engine_error(const std::exception& error) {
    fail_all({Errc::system, fmt::format("rank {} cannot go on: {}", joined_.rank, error.what()), {joined_.rank}});
}

void Process::fail_all(const Fault& fault) {
    for (auto& [id, set] : sets_) set.fail(fault);
}

// Leaving.

std::shared_ptr<Failure> Process::leave(bool abort_first) {
    if (forked_) return nullptr;
    std::unique_lock hold(baton_);
    if (state_ != State::open) return nullptr;
    if (loop_->is_running())
        throw Error(Errc::invalid_argument, "a rank cannot leave the job while Runtime::run is running");
    state_ = State::leaving;
    if (abort_first) {
        for (auto& [id, set] : sets_) set.abort();
    }
    progress_->wait(hold, [&] { return !progress_->has_operations() && offloaded_ == 0; });
    deliver_and_sign_off(hold);

    std::shared_ptr<Failure> unseen;
    for (const auto& [id, set] : sets_) {
        if (!unseen && set.failure() && !set.failure()->seen) unseen = set.failure();
    }
    state_ = State::left;
    hold.unlock();
    shut_down();
    return unseen;
}

void Process::deliver_and_sign_off(std::unique_lock<Baton>& hold) {
    const auto is_delivered = [&] {
        const bool flushed = engine_->exchange().flush();
        watch_breakages();
        return signed_off_ || (flushed && breakages_.empty());
    };
    if (!progress_->poll_until(hold, settings_.liveness + 2 * breakage_limit, is_delivered)) {
        fail_all({Errc::timeout,
                  fmt::format("rank {} could not deliver its data before it left", joined_.rank),
                  {joined_.rank}});
    }
    if (!link_->exists()) return;
    Leave leave;
    for (const auto& [id, set] : sets_) leave.sets.push_back(set.final_record());
    tell_coordinator(leave);
    progress_->poll_until(hold, settings_.liveness, [&] { return signed_off_; });
}

void Process::shut_down() noexcept {
    current_process = nullptr;
    service_.reset();
    const std::scoped_lock hold(baton_);
    loop_.reset();
    sets_.clear();
    progress_.reset();
    engine_.reset();
    link_.reset();
    joined_.coordinator.reset();
    joined_.shm.reset();
    joined_.ucx.reset();
    process_exists = false;
}

}  // namespace tutti::detail
