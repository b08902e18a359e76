#include "control.hpp"

#include "job.hpp"

namespace tutti::detail::simulation {

namespace {

constexpr int first = Follower::first_coordinator;

}  // namespace

Control::Control(Job& job, int rank, std::function<void(Message)> deliver)
    : job_(job),
      rank_(rank),
      deliver_(std::move(deliver)),
      standby_(job, rank, StandbyRole{rank, job.scenario.settings.liveness}) {}

void Control::start() {
    const Scenario& scenario = job_.scenario;
    open_link(first, {});
    send(first, Join{rank_, scenario.size, scenario.settings.liveness, scenario.settings.startup_timeout, "",
                     scenario.has_standbys() ? "simulated" : ""});
    if (rank_ >= scenario.size) tick();
}

void Control::tell_coordinator(const Message& message) {
    if (follower_) follower_->send(message);
}

void Control::end() {
    standby_.close();
    for (const auto& [number, link] : links_) link.server->hang_up(link.line);
}

void Control::open_link(int rank, const std::string& /*address*/) {
    const int number = ++links_made_;
    const auto is_current = [this, rank, number] { return links_.contains(rank) && links_[rank].number == number; };
    Server& server = rank == first ? job_.first_coordinator : job_.standby_of(rank);
    const auto line = server.connect(
        rank_,
        [=, this](Message message) {
            if (is_current()) on_message(rank, std::move(message));
        },
        [=, this](bool is_refused) {
            if (is_current()) on_closed(rank, is_refused);
        });
    links_[rank] = {&server, line, number};
    if (job_.sockets.has_ended(rank_)) server.hang_up(line);
}

void Control::close_link(int link) {
    if (const auto closed = links_.extract(link)) closed.mapped().server->hang_up(closed.mapped().line);
}

void Control::send(int link, const Message& message) {
    if (std::holds_alternative<StateReport>(message)) job_.timeline.note(rank_, "follows rank {}", link);
    links_.at(link).server->send(links_.at(link).line, message);
}

void Control::deliver(Message message) {
    if (const auto* refused = std::get_if<Refused>(&message)) job_.checker.note_refusal(rank_, refused->fault);
    if (is_last_message(message)) standby_.close();
    deliver_(std::move(message));
}

void Control::on_message(int link, Message message) {
    if (!follower_) return hear_at_start(std::move(message));
    if (const auto* proposal = std::get_if<ProposeView>(&message))
        job_.timeline.note(rank_, "accepts epoch {}: {{{}}}", proposal->view.epoch, runs_text(proposal->view.members));
    if (job_.survives_step(rank_)) follower_->on_message(link, std::move(message), job_.timeline.now());
}

void Control::on_closed(int link, bool is_refused) {
    const Fault cause{Errc::peer_lost, "the coordinator is gone"};
    if (!follower_) return deliver(Refused{cause});
    if (job_.survives_step(rank_)) follower_->on_closed(link, cause, is_refused, job_.timeline.now());
}

void Control::hear_at_start(Message message) {
    unanswered_beats_ = 0;
    if (std::holds_alternative<Offers>(message)) {
        if (++rounds_ == 2) return come_in({first_set, job_.scenario.world});
        if (rank_ < job_.scenario.size) return send(first, Offer{.is_last = true});
        send(first, Ready{});
    } else if (std::holds_alternative<Refused>(message)) {
        deliver(std::move(message));
    } else if (!std::holds_alternative<Heartbeat>(message)) {
        early_messages_.push_back(message);
        if (const auto* admission = std::get_if<Reconfigured>(&message)) come_in(*admission);
    }
}

void Control::come_in(const Reconfigured& world) {
    const Scenario& scenario = job_.scenario;
    deliver_(world);
    Follower& follower = follower_.emplace(
        static_cast<Driver&>(*this),
        Follower::Setup{rank_, scenario.size, scenario.settings.liveness,
                        scenario.coordinator == CoordinatorIn::rank_zero ? Follower::FirstCoordinator::in_rank_zero
                                                                         : Follower::FirstCoordinator::in_launcher},
        job_.timeline.now());
    for (Message& message : std::exchange(early_messages_, {}))
        follower.on_message(first, std::move(message), job_.timeline.now());
    if (rank_ < scenario.size) tick();
}

void Control::tick() {
    if (follower_) {
        follower_->on_tick(job_.timeline.now());
    } else if (++unanswered_beats_ > heartbeats_per_liveness) {
        return deliver(Refused{silent_coordinator(false)});
    } else {
        send(first, Heartbeat{});
    }
    job_.timeline.after(Time(job_.scenario.settings.liveness) / heartbeats_per_liveness,
                        [this] { job_.sockets.run_in(rank_, [this] { tick(); }); });
}

}  // namespace tutti::detail::simulation
