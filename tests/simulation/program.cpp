#include "program.hpp"

namespace tutti::detail::simulation {

Program::Program(Job& job, RankState& rank_state, int rank, std::span<const Locality> ranks,
                 std::function<void(Time)> wake)
    : job_(job),
      scenario_(job.scenario),
      rank_state_(rank_state),
      rank_(rank),
      ranks_(ranks),
      wake_(std::move(wake)),
      random_(mix(mix(job.scenario.seed, 'p'), rank)),
      waits_(job, rank, wake_) {}

SetActor* Program::open(SetId id, const std::vector<int>& members) {
    auto view = std::make_shared<Membership>(view_of_set(members, rank_, ranks_, scenario_.settings));
    return view->rank >= 0 ? &rank_state_.sets().open(id, std::move(view)) : nullptr;
}

void Program::close_sets(std::size_t kept) {
    for (; sets_.size() > kept; sets_.pop_back()) {
        if (sets_.back() != nullptr) rank_state_.sets().close(sets_.back()->id());
    }
}

void Program::begin(const Reconfigured& whole) {
    job_.timeline.note(rank_, "begins on {{{}}}", runs_text(whole.members));
    whole_ = whole.successor;
    workload_ = scenario_.workload_for(whole_, whole.members);
    for (const std::vector<int>& members : workload_.sets)
        sets_.push_back(open(sets_.empty() ? whole_ : mix(whole_, sets_.size() + 1), members));
    stage_ = Stage::running;
    next_ = 0;
    has_error_ = has_unwound_ = false;
}

bool Program::advance() {
    std::erase_if(running_, [](const Running& one) { return one.completion->is_finished(); });
    if (job_.timeline.now() < resumes_ || is_over()) return false;
    if (waits_.is_waiting()) return waits_.advance();
    if (stage_ == Stage::running) return run_next_action();
    if (stage_ == Stage::sending_stray) return send_stray();
    if (!reconfiguration_->is_finished()) return false;
    end_reconfiguration();
    return true;
}

std::chrono::milliseconds Program::timeout() const {
    return scenario_.has_short_timeout(whole_) ? Scenario::short_timeout : 0ms;
}

void Program::compute(Time span) { wake_(resumes_ = job_.timeline.now() + span); }

void Program::abort(SetActor& set) {
    job_.checker.note_abort(rank_);
    set.fail({Errc::aborted, fmt::format("rank {} has aborted the set", rank_), {rank_}});
}

// Operations.

/// All ranks keep the workload's order, so the oldest unfinished action can always be called by all its members.
bool Program::run_next_action() {
    if (has_error_ && scenario_.unwinds && !std::exchange(has_unwound_, true)) {
        for (SetActor* set : sets_) {
            if (set != nullptr) abort(*set);
        }
        next_ = workload_.actions.size();
        return true;
    }
    if (next_ == workload_.actions.size()) {
        if (!running_.empty()) return false;
        end_workload();
        return true;
    }
    // The last barrier tells a rank that all have done well, so one that has not must break it.
    const bool is_last = next_ + 1 == workload_.actions.size();
    if (running_.size() >= (is_last ? 1 : scenario_.window)) return false;
    if (is_last && has_error_) abort(*sets_.front());

    if (is_at_trigger() && !std::exchange(is_disrupted_, true)) {
        disrupt();
        return true;
    }
    const bool is_distorted = is_at_trigger() && (scenario_.disruption == Disruption::mismatch ||
                                                  scenario_.disruption == Disruption::bad_argument);
    perform(next_, is_distorted ? scenario_.distort(workload_.actions[next_]) : workload_.actions[next_]);
    ++next_;
    if (!waits_.is_waiting() && !running_.empty() && random_.one_in(3)) begin_wait();
    if (random_.one_in(4)) compute(random_.up_to(random_.one_in(20) ? 20ms : 10 * scenario_.frame_delay));
    return true;
}

/// The next action then starts from a callback, after the first of several operations, or after a wait is given up.
void Program::begin_wait() {
    if (random_.one_in(3)) return waits_.call_back(*running_.back().completion, [this] { run_next_action(); });
    std::vector<Completion*> members;
    for (const Running& one : running_) members.push_back(random_.one_in(4) ? nullptr : one.completion.get());
    members.back() = running_.back().completion.get();
    waits_.await_first(members, random_.one_in(2) ? never : random_.up_to(10 * scenario_.frame_delay));
}

bool Program::is_at_trigger() const {
    return whole_ == first_set && rank_ == scenario_.victim && next_ == scenario_.trigger;
}

void Program::disrupt() {
    switch (scenario_.disruption) {
    case Disruption::none:
    case Disruption::mismatch:
    case Disruption::bad_argument: break;
    case Disruption::slow_rank:
    case Disruption::timeout: compute(scenario_.pause); break;
    case Disruption::abort: abort(*sets_[workload_.actions[next_].set]); break;
    case Disruption::early_leave:
        leaves_early_ = true;
        next_ = workload_.actions.size();
        break;
    default: job_.inject();
    }
}

void Program::perform(std::size_t index, const Action& action) {
    if (sets_[action.set] == nullptr) return;
    job_.checker.note_call(whole_, index, rank_);
    if (action.kind != Kind::send) return submit(index, action, action.kind);
    const int me = sets_[action.set]->membership()->rank;
    if (me == action.root) submit(index, action, action.receive == Kind::receive_value ? Kind::send_value : Kind::send);
    if (me != action.receiver) return;
    submit(index, action, action.receive);
    if (!action.cancels_first) return;
    if (random_.one_in(2)) return withdraw_and_repeat(index, action);
    waits_.await_first({running_.back().completion.get()}, random_.up_to(10 * scenario_.frame_delay),
                       [this, index, action] { withdraw_and_repeat(index, action); });
}

/// The receive is the latest call.
void Program::withdraw_and_repeat(std::size_t index, const Action& action) {
    if (cancel(running_.back())) submit(index, action, action.receive);
}

bool Program::cancel(Running& receive) {
    if (receive.completion->is_finished()) return false;
    receive.is_checked = true;  // its error is none that the checker has to explain
    receive.is_checked = receive.completion->scheduler->cancel(*receive.completion);
    if (!receive.is_checked) return false;
    job_.checker.require(receive.completion->is_finished(), rank_, "has cancelled a receive that did not end");
    receive.work.retire();
    return true;
}

void Program::submit(std::size_t index, const Action& action, Kind kind) {
    SetActor& set = *sets_[action.set];
    const Membership& view = *set.membership();
    job_.timeline.note(rank_, "calls action {}: {} of {} on {{{}}}", index, name_of(kind), action.count,
                       runs_text(view.members));
    Work& work = works_.emplace_back(action, kind, view.rank, view.size(), action.waits_forever ? forever : timeout());
    Operation& operation = Operation::make();
    running_.push_back({Handle(&operation), work, index, job_.timeline.now()});
    set.submit(work.call(), operation);
    waits_.watch(operation);
    if (operation.is_finished()) on_finished(operation);
    if (random_.one_in(2)) rank_state_.engine().resume_ready();
}

/// The buffers are the user's again from this very moment.
void Program::on_finished(Completion& completion) {
    const auto found =
        std::ranges::find(running_, &completion, [](const Running& one) { return one.completion.get(); });
    if (is_abandoned_ || found == running_.end() || std::exchange(found->is_checked, true)) return;
    Checker& checker = job_.checker;
    const Action& action = workload_.actions[found->action];
    const std::vector<int>& members = workload_.sets[action.set];
    Work& work = found->work;
    job_.timeline.note(rank_, "ends action {}", found->action);

    std::vector<int> needed = members;
    if (action.kind == Kind::send) needed = {members[action.root], members[action.receiver]};
    checker.check_operation({rank_, whole_, members, std::move(needed), found->start, completion.failure.get()});
    if (completion.failure) {
        has_error_ = true;
    } else {
        checker.require(work.is_right(), rank_, "got a wrong result");
        checker.require(work.call().kind != Kind::barrier || checker.have_called(whole_, found->action, members), rank_,
                        "passed a barrier before all had come");
    }
    checker.require(work.has_kept_its_input(), rank_, "had its input changed");
    work.retire();
    wake_(job_.timeline.now());
}

// Recovery.

void Program::end_workload() {
    audit_transfers();
    close_sets(1);
    if (leaves_early_) {
        job_.checker.note_loss(rank_, 1s);
    } else if (has_error_) {
        return reconfigure(Kind::shrink);
    } else if (scenario_.final_reconfiguration && whole_ == first_set) {
        return reconfigure(*scenario_.final_reconfiguration);
    } else {
        job_.checker.note_success(rank_);
    }
    stage_ = Stage::over;
    if (rank_ != 0 || !scenario_.has_stray_message()) return;
    stage_ = Stage::sending_stray;
    compute(random_.up_to(2 * scenario_.message_delay));
}

/// Its receiver has left by now, is leaving, or is yet to leave.
bool Program::send_stray() {
    if (!stray_) {
        const Action action{
            .kind = Kind::send, .receiver = static_cast<int>(scenario_.seed / 2 % scenario_.size), .tag = -1};
        job_.timeline.note(rank_, "sends what rank {} does not receive", action.receiver);
        Operation& operation = Operation::make();
        stray_.reset(&operation);
        sets_.front()->submit(works_.emplace_back(action, Kind::send, 0, scenario_.size, 0ms).call(), operation);
        return true;
    }
    if (!stray_->is_finished()) return false;
    works_.back().retire();
    if (stray_->failure) job_.checker.note_stray_report(rank_, stray_->failure->text());
    stage_ = Stage::over;
    return true;
}

void Program::reconfigure(Kind kind, int at_least) {
    job_.timeline.note(rank_, "calls {}", name_of(kind));
    if (kind == Kind::shrink) {
        job_.checker.note_call(whole_, Checker::shrink_action, rank_);
        job_.on_shrink(rank_);
    }
    Call call(kind, Options{.timeout = timeout()}, std::source_location::current());
    call.input.count = at_least;
    stage_ = Stage::reconfiguration;
    reconfiguration_kind_ = kind;
    outcome_ = {};
    reconfiguration_.reset(rank_state_.reconfiguration_calls().start(*sets_.front(), call, {}, outcome_));
    waits_.watch(*reconfiguration_);
}

void Program::end_reconfiguration() {
    const Handle ended = std::move(reconfiguration_);
    const Kind kind = reconfiguration_kind_;
    const std::vector<int> members = sets_.front()->membership()->members;
    job_.checker.check_reconfiguration({rank_, whole_, members, {}, {}, ended->failure.get()}, kind, outcome_);
    if (ended->failure) {
        if (kind == Kind::admit || scenario_.has_short_timeout(whole_)) return reconfigure(Kind::shrink);
        stage_ = Stage::over;
        return;
    }
    close_sets(0);
    if (kind == Kind::admit || scenario_.spare == 0) return begin(outcome_);
    const bool awaits_newcomer = scenario_.awaits_newcomer && whole_ == first_set;
    whole_ = outcome_.successor;
    sets_.push_back(open(whole_, outcome_.members));
    reconfigure(Kind::admit, awaits_newcomer ? 1 : 0);
}

// What is left behind.

void Program::audit_transfers() {
    waits_.audit();
    job_.checker.require(rank_state_.engine().rails().is_idle(), rank_, "has a transfer that outlives its operation");
}

void Program::audit_exit() {
    audit_transfers();
    job_.checker.require(std::ranges::all_of(works_, &Work::is_untouched), rank_,
                         "had a buffer written after its operation had ended");
    if (const auto error = rank_state_.sets().unreceived_message())
        job_.checker.note_stray_report(rank_, error->message);
    close_sets(0);
    // One that was put out of the job may hold frames of a set that it never got.
    job_.checker.require(rank_state_.engine().pool().used_bytes() == 0 || job_.checker.is_lost(rank_), rank_,
                         "has scratch memory or frames that outlive their set");
}

}  // namespace tutti::detail::simulation
