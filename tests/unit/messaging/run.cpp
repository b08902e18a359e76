#include "unit/messaging/run.hpp"

#include <algorithm>
#include <list>
#include <optional>

#include "base/text.hpp"
#include "transport/messaging/matcher.hpp"
#include "transport/messaging/messenger.hpp"

namespace tutti::detail::messaging {

namespace {

using Outcome = MessageEnd::Outcome;

constexpr std::byte untouched{0xff};

}  // namespace

/// A send or a receive.
struct Run::End : MessageEnd {
    void require(bool holds, std::string_view otherwise) const {
        if (!holds) throw Violation(fmt::format("action {} of rank {} {}", index, rank, otherwise));
    }

    /// For a send: differs from one message to the next, and from one frame to the next.
    std::byte byte_at(std::size_t at) const { return static_cast<std::byte>((rank * 89 + index * 13 + at) % 251); }

    bool takes(const End& send) const {
        return action.tag == send.action.tag && (action.peer == any_peer || action.peer == send.rank);
    }

    bool fits(const End& send) const {
        return takes_less ? send.action.size <= action.size : send.action.size == action.size;
    }

    /// For a send: what it takes of the budget until it is received.
    std::size_t cost() const {
        return partner != nullptr || action.size > budget ? 0 : std::max<std::size_t>(size, Messenger::least_charge);
    }

    Action action{Action::Type::wait};
    int rank = 0;
    std::size_t index = 0;
    std::vector<std::byte> buffer;
    int outcomes = 0;
    bool is_withdrawn = false;
    End* partner = nullptr;  ///< According to the model.
};

/// From one rank to another.
struct Run::Link {
    std::list<std::pair<FrameHeader, std::vector<std::byte>>> frames;
    std::vector<End*> sends;
    std::size_t arrived = 0;  ///< Of `sends`.
    bool has_refused = false;

    std::size_t cost(bool only_finished) const {
        std::size_t sum = 0;
        for (const End* send : sends) sum += only_finished && send->outcomes == 0 ? 0 : send->cost();
        return sum;
    }
};

/// It is its own transport, which hands over a frame only when the search says so.
struct Run::Rank final : Transport, MessageOwner {
    Rank(Run& whole, int own, std::size_t size)
        : run(whole),
          rank(own),
          program(run.scenario_.programs[rank]),
          ends(program.size()),
          links(size),
          matcher(std::vector<Transport*>(size, this), pool),
          messenger(matcher, pool, size) {
        messenger.set_budget(budget);
    }

    ~Rank() override {
        for (End& end : ends) messenger.cancel(end);
    }

    bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) override {
        Link& link = links[peer];
        link.has_refused = link.frames.size() == run.scenario_.room;
        if (link.has_refused) return false;
        link.frames.emplace_back(header, std::vector(payload.begin(), payload.end()));
        for (const std::uint64_t word : header) history = mix(history, word);
        history = mix(history, peer);
        return true;
    }

    bool poll(std::span<const int> /*peers*/, FrameSink& sink) override {
        if (!due) return false;
        const int from = *std::exchange(due, std::nullopt);
        auto& frames = run.ranks_[from]->links[rank].frames;
        const auto [header, payload] = std::move(frames.front());
        frames.pop_front();
        const FrameType type = FrameLabel::of(header).type;
        if (type == FrameType::message || type == FrameType::announcement || type == FrameType::offer)
            run.on_arrival(*this, from);
        sink.on_frame(from, header, payload);
        return true;
    }

    void on_outcome(MessageEnd& concluded) noexcept override {
        End& end = static_cast<End&>(concluded);
        ++end.outcomes;
        if (end.action.type == Action::Type::send) std::ranges::fill(end.buffer, untouched);  // the program reuses it
    }

    std::string_view name() const override { return "verifier"; }
    std::size_t max_payload() const override { return frame_bytes; }
    bool prefers_cross_memory(int /*peer*/) override { return run.scenario_.has_offers; }
    bool busy() const override { return false; }
    bool arm(std::span<const int> /*peers*/) override { return true; }
    void disarm() override {}
    int descriptor() const override { return -1; }
    bool flush() override { return true; }
    void forget(int /*peer*/) override {}

    bool can_call() const {
        if (called == program.size()) return false;
        const End& target = ends[program[called].target];
        return program[called].type != Action::Type::wait || target.outcomes > 0 || target.is_withdrawn;
    }

    Run& run;
    int rank;
    const std::vector<Action>& program;
    std::size_t called = 0;
    std::uint64_t history = 0;
    std::optional<int> due;  ///< Whose frame the next poll takes.
    BlockPool pool;
    std::vector<End> ends;    ///< By action.
    std::vector<Link> links;  ///< By receiver.
    Matcher matcher;
    Messenger messenger;

    // The model: what waits for a match, oldest first.
    std::vector<End*> receives;
    std::vector<End*> messages;
};

Run::Run(const Scenario& scenario) : scenario_(scenario) {
    for (int rank = 0; rank < std::ssize(scenario.programs); ++rank)
        ranks_.push_back(std::make_unique<Rank>(*this, rank, scenario.programs.size()));
}

Run::~Run() = default;

std::uint64_t Run::state() const noexcept {
    std::uint64_t digest = 0;
    for (const auto& rank : ranks_) digest = mix(digest, rank->history);
    return digest;
}

std::vector<Event> Run::possible_events() const {
    const auto has_new_room = [&](const Link& link) { return link.has_refused && link.frames.size() < scenario_.room; };
    std::vector<Event> events;
    for (const auto& rank : ranks_) {
        if (rank->can_call()) events.push_back({Event::Type::call, rank->rank});
        if (std::ranges::any_of(rank->links, has_new_room)) events.push_back({Event::Type::poll, rank->rank});
        for (const auto& from : ranks_) {
            if (!from->links[rank->rank].frames.empty()) events.push_back({Event::Type::frame, rank->rank, from->rank});
        }
    }
    return events;
}

void Run::apply(const Event& event) {
    Rank& rank = *ranks_[event.rank];
    rank.history = mix(mix(rank.history, 1 + static_cast<int>(event.type)), event.from);
    for (Link& link : rank.links) link.has_refused = false;
    if (event.type == Event::Type::call) call(rank);
    if (event.type == Event::Type::frame) rank.due = event.from;
    rank.matcher.poll(true);
    for (const auto& each : ranks_) check_step(*each);
}

void Run::call(Rank& rank) {
    const std::size_t index = rank.called++;
    const Action& action = rank.program[index];
    if (action.type == Action::Type::wait) return;
    if (action.type == Action::Type::withdraw) {
        End& receive = rank.ends[action.target];
        receive.is_withdrawn = std::erase(rank.receives, &receive) > 0;
        if (receive.is_withdrawn) rank.messenger.cancel(receive);
        return;
    }
    End& end = rank.ends[index];
    end.action = action;
    end.rank = rank.rank;
    end.index = index;
    end.buffer.assign(action.size, untouched);
    end.label.tag = action.tag;
    end.peer = action.peer;
    end.data = end.buffer.data();
    end.size = action.size;
    end.takes_less = action.type == Action::Type::receive_up_to;
    end.owner = &rank;
    if (action.type != Action::Type::send) return post(rank, end);
    for (std::size_t at = 0; at < end.size; ++at) end.buffer[at] = end.byte_at(at);
    rank.links[action.peer].sends.push_back(&end);
    rank.messenger.send(end);
}

/// A receive from any peer may take any sender's oldest message, so the model follows the messenger's choice of sender.
void Run::post(Rank& rank, End& receive) {
    rank.messenger.receive(receive);
    const auto fits = [&](const End* send) { return receive.takes(*send); };
    if (std::ranges::none_of(rank.messages, fits)) return rank.receives.push_back(&receive);
    const auto found =
        std::ranges::find_if(rank.messages, [&](const End* send) { return fits(send) && send->rank == receive.peer; });
    receive.require(found != rank.messages.end(), "has not taken a message that waits for it");
    receive.partner = *found;
    receive.partner->partner = &receive;
    rank.messages.erase(found);
}

void Run::on_arrival(Rank& rank, int from) {
    Link& link = ranks_[from]->links[rank.rank];
    if (link.arrived == link.sends.size()) throw Violation("a message has arrived that nobody sent");
    End& send = *link.sends[link.arrived++];
    const auto found = std::ranges::find_if(rank.receives, [&](const End* receive) { return receive->takes(send); });
    if (found == rank.receives.end()) return rank.messages.push_back(&send);
    send.partner = *found;
    send.partner->partner = &send;
    rank.receives.erase(found);
}

void Run::check_step(const Rank& rank) const {
    for (const End& end : rank.ends) {
        if (end.owner == nullptr) continue;
        end.require(end.outcomes <= (end.is_withdrawn ? 0 : 1), "has ended twice");
        if (end.action.type == Action::Type::send) {
            end.require(end.outcomes == 0 || end.size <= budget || end.partner != nullptr,
                        "has ended before its receive");
        } else {
            end.require((end.stage == MessageEnd::Stage::posted) == (end.partner == nullptr && !end.is_withdrawn),
                        "is matched in the messenger or in the model, but not in both");
        }
    }
    for (const Link& link : rank.links) {
        if (link.cost(true) > budget) throw Violation(fmt::format("rank {} has overspent its budget", rank.rank));
    }
}

void Run::check_delivery(const End& receive) const {
    std::vector expected(receive.action.size, untouched);
    if (const End* const send = receive.partner) {
        const bool is_large = send->size > budget;
        const Outcome outcome = !receive.fits(*send) ? Outcome::mismatch
                                : is_large           ? Outcome::paired
                                                     : Outcome::delivered;
        receive.require(receive.outcomes == 1, "never ends, though it has a message");
        receive.require(receive.outcome == outcome && receive.peer == send->rank && receive.size == send->size,
                        "has the wrong outcome, sender or size");
        if (outcome != Outcome::mismatch) send->require(send->outcome == outcome, "does not end as its receive does");
        if (outcome == Outcome::paired) receive.require(receive.number == send->number, "is paired with another send");
        for (std::size_t at = 0; outcome == Outcome::delivered && at < send->size; ++at)
            expected[at] = send->byte_at(at);
    }
    receive.require(receive.buffer == expected, "has the wrong bytes");
}

void Run::check_end() const {
    for (const auto& rank : ranks_) {
        if (rank->called < rank->program.size())
            throw Violation(fmt::format("rank {} waits for ever in action {}", rank->rank, rank->called));
        if (rank->messenger.unreceived().size() != rank->messages.size())
            throw Violation(fmt::format("rank {} keeps other messages than the model does", rank->rank));
        for (const End& end : rank->ends) {
            if (end.owner != nullptr && end.action.type != Action::Type::send) check_delivery(end);
        }
        for (const Link& link : rank->links) {
            if (link.arrived < link.sends.size()) link.sends[link.arrived]->require(false, "never arrives");
            for (const End* send : link.sends) {
                send->require(send->outcomes == 1 || send->cost() == 0 || link.cost(false) > budget,
                              "is held back, though the budget has room");
            }
        }
    }
}

}  // namespace tutti::detail::messaging
