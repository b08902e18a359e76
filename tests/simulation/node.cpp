#include "node.hpp"

namespace tutti::detail::simulation {

Node::Node(Job& job, int rank)
    : job_(job),
      rank_(rank),
      random_(mix(mix(job.scenario.seed, 'r'), rank)),
      control_(job, rank,
               [this](Message message) {
                   inbox_.push_back(std::move(message));
                   wake(job_.timeline.now());
               }),
      ranks_(job.scenario.hosts.size()) {}

/// One that was killed has unfinished calls.
Node::~Node() {
    stage_ = Stage::ended;
    if (!rank_state_) return;
    program_->abandon();
    rank_state_->on_coordinator_lost({Errc::closed, "the simulation is over"});
}

void Node::start() {
    stage_ = Stage::joining;
    control_.start();
}

void Node::end() {
    stage_ = Stage::ended;
    job_.network.end_process(rank_);
    job_.sockets.end(rank_);
    control_.end();
    job_.on_ended(rank_);
}

void Node::set_frozen(bool is_frozen) {
    is_frozen_ = is_frozen;
    job_.network.set_frozen(rank_, is_frozen);
    job_.sockets.set_frozen(rank_, is_frozen);
    wake(job_.timeline.now());
}

void Node::wake(Time time) {
    job_.timeline.at(time, [this] { take_turn(); });
}

void Node::tell_coordinator(const Message& message) noexcept {
    if (is_running()) control_.tell_coordinator(message);
}

void Node::finish(Completion& completion) noexcept {
    Scheduler::finish_and_continue(completion);
    program_->on_finished(completion);
}

void Node::locate(int other) { ranks_[other] = {job_.scenario.hosts[other], job_.scenario.is_oversubscribed}; }

void Node::connect_newcomers(const Reconfigured& admission) {
    for (const ReplacementInfo& introduction : admission.replacements) {
        if (ranks_[introduction.rank].host >= 0) continue;
        locate(introduction.rank);
        rank_state_->engine().rails().connect(introduction.rank, job_.network.transports(rank_, introduction.rank));
    }
}

void Node::take_turn() {
    if (!is_running() || is_frozen_ || !job_.survives_step(rank_)) return;

    // The progress thread may come to the coordinator's news before or after the program's next move.
    const Time now = job_.timeline.now();
    bool has_moved = !inbox_.empty();
    if (!rank_state_ || random_.one_in(2)) {
        for (const Message& message : std::exchange(inbox_, {})) hear(message);
    }
    if (!is_running() || !rank_state_) return;

    const bool has_ticked = tick();
    has_moved |= rank_state_->engine().step(has_ticked);
    if (stage_ == Stage::working) has_moved |= program_->advance();
    if (program_->is_over()) leave();

    const Time period = program_->is_idle() && stage_ == Stage::working ? 250ms : 16ms;
    if (next_tick_ > now + period) wake(next_tick_ = now + period - random_.up_to(15ms));
    if (has_moved) wake(now + random_.up_to(10us));
}

void Node::hear(const Message& message) {
    if (!is_running()) return;
    if (const auto* gone = std::get_if<Gone>(&message))
        job_.timeline.note(rank_, "hears: {} {}", gone->rank, gone->reason);
    if (const auto* failed = std::get_if<SetFailed>(&message))
        job_.timeline.note(rank_, "hears: from #{} on, {}", failed->horizon, failed->fault.message);
    if (rank_state_) return rank_state_->on_message(message);
    if (const auto* world = std::get_if<Reconfigured>(&message)) return come_in(*world);
    end();
}

void Node::come_in(const Reconfigured& world) {
    const Scenario& scenario = job_.scenario;
    for (int other = 0; other < scenario.size; ++other) locate(other);
    for (const ReplacementInfo& introduction : world.replacements) locate(introduction.rank);
    Rails::Transports transports(scenario.rails, std::vector<Transport*>(ranks_.size()));
    for (int peer = 0; peer < std::ssize(ranks_); ++peer) {
        if (ranks_[peer].host < 0) continue;
        const std::vector<Transport*> ways = job_.network.transports(rank_, peer);
        for (int rail = 0; rail < scenario.rails; ++rail) transports[rail][peer] = ways[rail];
    }
    rank_state_.emplace(static_cast<Driver&>(*this), transports, RankState::Setup{rank_, ranks_, scenario.settings});
    rank_state_->engine().rails().messenger().set_budget(scenario.message_budget);
    program_.emplace(job_, *rank_state_, rank_, ranks_, [this](Time time) { wake(time); });
    stage_ = Stage::working;
    last_tick_ = job_.timeline.now();
    program_->begin(world);
}

bool Node::tick() {
    const Time now = job_.timeline.now();
    if (now < next_tick_) return false;
    next_tick_ = never;
    run_time_ += std::min<Time>(now - std::exchange(last_tick_, now), 1s);
    rank_state_->on_tick(std::chrono::floor<RunTime>(run_time_));
    return true;
}

void Node::leave() {
    if (stage_ == Stage::working) {
        job_.timeline.note(rank_, "begins to leave");
        stage_ = Stage::delivering;
        leave_deadline_ = run_time_ + rank_state_->delivery_limit();
    }
    if (stage_ == Stage::delivering && (rank_state_->is_delivered() || run_time_ >= leave_deadline_)) {
        rank_state_->sign_off();
        stage_ = Stage::signing_off;
        leave_deadline_ = run_time_ + rank_state_->sign_off_limit(job_.scenario.has_standbys());
    }
    if (stage_ == Stage::signing_off && (rank_state_->has_signed_off() || run_time_ >= leave_deadline_)) {
        job_.timeline.note(rank_, "exits");
        program_->audit_exit();
        end();
    }
}

}  // namespace tutti::detail::simulation
