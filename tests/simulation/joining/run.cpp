#include "run.hpp"

#include <array>

#include "control/address.hpp"

namespace tutti::detail::simulation::joins {

namespace {

constexpr std::array step_names{"begins", "publishes",    "reads the store",     "dials", "gives up dialling",
                                "greets", "asks to join", "looks for an answer", "leaves"};

std::string address_of(int port) { return fmt::format("host:{}", port); }

std::uint64_t digest_of(const std::string& text) { return std::hash<std::string>()(text); }

}  // namespace

Run::Run(const Plan& plan, bool logs) : plan_(plan), logs_(logs), lateness_(plan.lateness), outcomes_(plan) {
    const Invitation old{"an old secret", address_of(1)};  // the first rank 0 takes that port, if it is free
    if (plan.leftover == Leftover::silent_program) listeners_[old.address].is_silent = true;
    if (plan.leftover == Leftover::other_coordinator) listeners_[old.address].key = "a stranger's key";
    for (const Role& role : outcomes_.roles()) {
        if (plan.leftover != Leftover::no_entry) entries_[role.place] = old.text();
        Rank& rank = ranks_.emplace_back(ranks_.size(), role, entries_[role.place], plan.jobs[role.job].store_delay);
        rank.client = ClientId(rank.index) << 32;
    }
}

std::vector<Run::Event> Run::possible_events() const {
    std::vector<Event> events;
    for (const Rank& rank : ranks_) {
        if (can_step(rank)) events.push_back({rank.index});
        if (rank.role.trouble == Trouble::death && rank.stage > Stage::begin && rank.stage < Stage::leave)
            events.push_back({rank.index, true});
    }
    return events;
}

bool Run::can_step(const Rank& rank) const {
    if (now_ < rank.ready || rank.stage == Stage::ended) return false;
    if (rank.stage == Stage::begin && rank.role.after >= 0)
        return ranks_[rank.role.after].stage >= (plan_.has_stores ? Stage::leave : Stage::ended);
    if (rank.stage == Stage::hear) return rank.answer || rank.peer == nullptr || now_ >= rank.next_check;
    return rank.stage != Stage::leave || !plan_.jobs[rank.role.job].stays;
}

void Run::apply(Event event) {
    Rank& rank = ranks_[event.role];
    if (logs_) {
        fmt::print("{:>9} us  rank {} of job {} in process {} {}\n", now_.count(), rank.role.rank, rank.role.job,
                   rank.role.process, event.dies ? "dies" : step_names.at(static_cast<std::size_t>(rank.stage)));
    }
    if (event.dies) {
        close(std::exchange(rank.own_address, {}), true);
        return end(rank);
    }
    try {
        rank.ready = now_;
        step(rank);
        rank.ready += rank.store.take_busy_time();
        rank.history = mix(mix(rank.history, static_cast<std::uint64_t>(rank.stage)), digest_of(rank.contact.key));
    } catch (const Error& error) {
        if (logs_) fmt::print("{:14}and fails: {}\n", "", error.what());
        outcomes_.note_error(rank.index, error, entries_[rank.role.place] == invitation_of(rank).text());
        end(rank);
    }
}

void Run::step(Rank& rank) {
    switch (rank.stage) {
    case Stage::begin: return begin(rank);
    case Stage::publish: return publish(rank);
    case Stage::read: return read(rank);
    case Stage::dial: return dial(rank);
    case Stage::give_up_dialling: return end_round(rank);
    case Stage::greet:
        rank.can_encrypt = rank.peer != nullptr;
        rank.stage = Stage::ask;
        return;
    case Stage::ask:
        rank.stage = Stage::hear;
        rank.next_check = rank.entry && rank.role.rank == 0 ? now_ + 500ms : never;
        return send(rank, Join{rank.role.rank, rank.role.size, 1h, plan_.timeout, std::to_string(rank.index)});
    case Stage::hear: return hear(rank);
    case Stage::leave: send(rank, Leave{}); return end(rank);
    case Stage::ended: return;
    }
}

void Run::begin(Rank& rank) {
    const Role& role = rank.role;
    rank.began = now_;
    rank.attempts.emplace(role.rank, plan_.timeout, clock());
    if (plan_.has_stores) rank.entry.emplace(rank.store, spent_[role.process], *rank.attempts, role.key);
    if (!plan_.has_stores) rank.contact = {address_of(1 + role.place), role.key, true};
    if (role.rank != 0) return next_attempt(rank);

    rank.own_address = rank.contact.address;
    for (int port = 1; rank.own_address.empty(); ++port) {
        if (!listeners_.contains(address_of(port))) rank.own_address = address_of(port);
    }
    if (rank.entry) rank.contact = rank.entry->contact_in(invitation_of(rank));
    Listener& listener = listeners_[rank.own_address];
    listener.key = rank.contact.key;
    listener.job = rank.contact.job;
    listener.coordinator.emplace(role.size).serve_one_job();
    rank.stage = Stage::publish;
    if (!rank.entry) next_attempt(rank);
}

Invitation Run::invitation_of(const Rank& rank) const {
    return {fmt::format("secret {}", rank.index), rank.own_address};
}

void Run::publish(Rank& rank) {
    rank.entry->publish(invitation_of(rank));
    Outcomes::check_entry(entries_[rank.role.place].value_or(""), rank.role);
    next_attempt(rank);
}

void Run::next_attempt(Rank& rank) {
    rank.ready = now_ + rank.attempts->next_pause();
    rank.stage = Stage::read;
    if (rank.entry && rank.role.rank != 0) return;
    rank.attempts->require_time(clock());
    start_dialling(rank, plan_.timeout);
}

void Run::read(Rank& rank) {
    const std::optional<ContactInfo> contact = rank.entry->read(clock());
    if (!contact) return next_attempt(rank);
    rank.contact = *contact;
    rank.ready += rank.store.take_busy_time();
    start_dialling(rank, rank.entry->connect_limit(RunClock::time_point(rank.ready)));
}

void Run::start_dialling(Rank& rank, std::chrono::milliseconds limit) {
    rank.dialling.emplace(rank.contact, limit);
    rank.dialling_deadline = rank.ready + limit;
    rank.stage = Stage::dial;
}

/// The handshake is one step, since it changes nothing at the coordinator.
void Run::dial(Rank& rank) {
    using enum ConnectAttempts::Stage;
    const auto found = listeners_.find(rank.contact.address);
    Listener* const listener = found == listeners_.end() ? nullptr : &found->second;
    if (listener != nullptr && listener->is_silent) {
        rank.dialling->note_silence();
        rank.ready = std::max<Time>(rank.dialling_deadline, now_ + 100ms);
        rank.stage = Stage::give_up_dialling;
        return;
    }
    const Address address = Address::parse(rank.contact.address, "");
    if (listener == nullptr) {
        rank.dialling->note_failure(address, Error(Errc::peer_lost, "nothing listens"), dialled);
        return end_round(rank);
    }
    RankHandshake handshake(rank.contact);
    try {
        const Challenge challenge{"a challenge", listener->job};
        const std::optional<Proof> proof = answer_proof(listener->key, challenge, handshake.take(challenge).value());
        handshake.take(proof ? Message(*proof) : Refused{{Errc::invalid_argument, "the key is wrong"}});
    } catch (const Error& error) {
        rank.dialling->note_failure(address, error, handshake.has_answered() ? answered : connected);
        return end_round(rank);
    }
    if (!listener->coordinator) throw Violation("a rank has connected to a stranger's coordinator");
    rank.peer = listener;
    ++rank.client;
    rank.stage = Stage::greet;
}

void Run::end_round(Rank& rank) try {
    rank.ready = now_ + rank.dialling->end_round(now_ >= rank.dialling_deadline);
    rank.stage = Stage::dial;
} catch (const Error& error) {
    if (!rank.entry || rank.role.rank == 0 || !rank.entry->retries_connecting(error)) throw;
    next_attempt(rank);
}

void Run::hear(Rank& rank) try {
    if (!rank.answer && rank.peer == nullptr) throw Error(Errc::peer_lost, "rank 0 has ended", {0});
    if (!rank.answer) {
        rank.next_check = now_ + 500ms;
        return rank.entry->require_findable();
    }
    const Message answer = std::exchange(rank.answer, {}).value();
    if (const auto* refused = std::get_if<Refused>(&answer))
        throw Error(refused->fault.code, refused->fault.message, refused->fault.ranks);
    if (rank.entry) rank.entry->note_reached();
    outcomes_.note_start(rank.index, std::get<Offers>(answer));
    rank.stage = Stage::leave;
} catch (const Error& error) {
    if (error.code() == Errc::timeout && rank.entry) rank.entry->require_findable();
    if (!rank.attempts->retries(error, rank.can_encrypt)) throw;
    hang_up(rank);
    next_attempt(rank);
}

void Run::end(Rank& rank) {
    hang_up(rank);
    close(std::exchange(rank.own_address, {}), false);
    rank.stage = Stage::ended;
}

void Run::send(Rank& rank, Message message) {
    if (rank.peer == nullptr) return;
    rank.peer->history = mix(mix(mix(rank.peer->history, rank.client), message.index()), now_.count());
    rank.peer->coordinator->receive(rank.client, std::move(message), now_);
    deliver(*rank.peer);
}

void Run::hang_up(Rank& rank) {
    Listener* const listener = std::exchange(rank.peer, nullptr);
    rank.can_encrypt = false;
    rank.answer.reset();
    if (listener == nullptr) return;
    listener->history = mix(mix(listener->history, ~rank.client), now_.count());
    listener->coordinator->disconnect(rank.client, now_);
    deliver(*listener);
}

void Run::close(const std::string& address, bool has_died) {
    if (address.empty()) return;
    Listener& listener = listeners_.at(address);
    const Fault closed{Errc::closed, "rank 0 has left", {0}};
    if (!has_died) listener.coordinator->refuse_starts(closed);
    deliver(listener);
    for (Rank& rank : ranks_) {
        if (rank.peer != &listener) continue;
        rank.peer = nullptr;
        if (!has_died && rank.stage == Stage::ask) rank.answer = Refused{closed};
    }
    listeners_.erase(address);
}

/// Only the first answer matters: the later ones are for a job that runs.
void Run::deliver(Listener& listener) {
    for (const Delivery& delivery : listener.coordinator->take_effects().deliveries) {
        for (const ClientId client : delivery.clients) {
            Rank& rank = ranks_[client >> 32];
            if (rank.client == client && rank.peer == &listener && rank.stage == Stage::hear && !rank.answer)
                rank.answer = delivery.message;
        }
    }
}

void Run::pass(Time time) {
    if (std::ranges::any_of(ranks_, [&](const Rank& rank) { return can_step(rank); })) lateness_ -= time;
    now_ += time;
    for (auto& [address, listener] : listeners_) {
        if (!listener.coordinator) continue;
        listener.coordinator->tick(now_);
        deliver(listener);
    }
    // A rank may take one time-out to reach its coordinator, and wait there for another.
    for (const Rank& rank : ranks_) {
        const Time limit = (rank.stage >= Stage::greet ? 2 : 1) * plan_.timeout + plan_.lateness + 3 * longest_wait;
        if (rank.stage > Stage::begin && rank.stage < Stage::leave && now_ > rank.began + limit)
            throw Violation(fmt::format("rank {} of job {} hangs", rank.role.rank, rank.role.job));
    }
}

Time Run::time_to_wake() const {
    Time time = longest_wait;
    for (const Rank& rank : ranks_) {
        if (rank.ready > now_) time = std::min(time, rank.ready - now_);
    }
    return time;
}

bool Run::is_over() const {
    return std::ranges::all_of(ranks_, [&](const Rank& rank) { return rank.stage >= Stage::leave && !can_step(rank); });
}

std::uint64_t Run::state() const {
    std::uint64_t digest = mix(mix(outcomes_.state(), now_.count()), lateness_.count());
    const auto add = [&](const auto... words) { ((digest = mix(digest, static_cast<std::uint64_t>(words))), ...); };
    for (const auto& [place, entry] : entries_) add(digest_of(entry.value_or("")));
    for (const auto& [address, listener] : listeners_) add(digest_of(address + listener.key), listener.history);
    for (const Rank& rank : ranks_) {
        add(rank.stage, rank.peer != nullptr);
        if (rank.stage >= Stage::leave) continue;
        add(rank.history, rank.began.count(), std::max(rank.ready, now_).count(), rank.can_encrypt);
        if (rank.stage == Stage::dial) add(rank.dialling_deadline.count());
        if (rank.stage == Stage::hear) add(rank.next_check.count());
        if (!rank.answer) continue;
        if (const auto* refused = std::get_if<Refused>(&*rank.answer)) add(digest_of(refused->fault.message));
        if (const auto* offers = std::get_if<Offers>(&*rank.answer)) {
            for (const std::string& offer : offers->offers) add(digest_of(offer));
        }
    }
    return digest;
}

}  // namespace tutti::detail::simulation::joins
