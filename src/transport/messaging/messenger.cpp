#include "transport/messaging/messenger.hpp"

#include <algorithm>

#include "transport/messaging/matcher.hpp"
#include "transport/shm/cross_memory.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t all_message_budgets = 8 << 20;
constexpr std::size_t least_message_budget = 256 << 10;
constexpr std::size_t most_message_budget = 4 << 20;

}  // namespace

Messenger::Messenger(Matcher& matcher, BlockPool& pool, std::size_t peers)
    : matcher_(matcher), pool_(pool), peers_(peers), log_(peers) {
    set_budget(std::clamp(all_message_budgets / peers, least_message_budget, most_message_budget));
    matcher.attach(*this);
}

void Messenger::set_budget(std::size_t bytes) noexcept {
    budget_ = static_cast<std::uint32_t>(bytes);
    least_offered_ = std::min(least_cross_memory_bytes, bytes / 2);
    for (Peer& peer : peers_) peer.budget = budget_;
}

Messenger::~Messenger() {
    table_.clear([&](IncomingMessage& message) { allocator_.delete_object(&message); });
}

void Messenger::on_frame(int peer, const FrameLabel& frame, std::span<const std::byte> payload) {
    const Envelope& envelope = frame.envelope;
    switch (frame.type) {
    case FrameType::message: return on_message(peer, envelope, payload);
    case FrameType::announcement: return on_announcement(peer, envelope, payload);
    case FrameType::offer: return on_offer(peer, envelope, payload);
    case FrameType::acceptance: return on_acceptance(peer, envelope.sequence, static_cast<Acceptance>(envelope.step));
    case FrameType::announced_data: on_announced_data(peer, envelope.sequence, envelope.step); [[fallthrough]];
    case FrameType::more_data: return store(peer, payload);
    case FrameType::message_credit: return on_credit(peer, envelope.step);
    case FrameType::value_type: return on_value_type(peer, payload);
    default: return;
    }
}

[[gnu::noinline]] bool Messenger::write_pending(int peer) {
    if (write_answers(peer) && write_sends(peer)) return true;
    matcher_.ask_to_poll(peer);  // it may be waiting for others, or computing, and then nobody would make room
    return false;
}

/// The matcher polls and pings a peer for as long as an end is not idle.
void Messenger::set_stage(MessageEnd& end, MessageEnd::Stage stage) noexcept {
    const int change =
        static_cast<int>(stage != MessageEnd::Stage::idle) - static_cast<int>(end.stage != MessageEnd::Stage::idle);
    if (is_long(end) && end.peer != any_peer) [[unlikely]] {
        peers_[end.peer].long_receives += static_cast<int>(stage == MessageEnd::Stage::posted) -
                                          static_cast<int>(end.stage == MessageEnd::Stage::posted);
    }
    end.stage = stage;
    if (change != 0) matcher_.add_waits(end.peer, change);
}

void Messenger::conclude(MessageEnd& end, MessageEnd::Outcome outcome) noexcept {
    end.hook.unlink();
    set_stage(end, MessageEnd::Stage::idle);
    end.outcome = outcome;
    end.owner->on_outcome(end);
}

void Messenger::cancel(MessageEnd& end) noexcept {
    switch (end.stage) {
    case MessageEnd::Stage::idle:
    case MessageEnd::Stage::queued:
    case MessageEnd::Stage::writing: break;
    case MessageEnd::Stage::announced: announced_sends_.erase(key_of(end.peer, end.number)); break;
    case MessageEnd::Stage::offered: end_offer(end); break;
    case MessageEnd::Stage::released: peers_[end.peer].budget += end.charge; break;
    case MessageEnd::Stage::posted: table_.remove(end); break;
    case MessageEnd::Stage::matched: destroy(*end.incoming); break;
    }
    end.hook.unlink();
    set_stage(end, MessageEnd::Stage::idle);
    if (end.peer != any_peer) release_what_fits(end.peer);
}

void Messenger::drop_messages(std::uint64_t set) {
    table_.clear(set, [&](IncomingMessage& message) {
        log_.note_dropped(message.peer, message.label);
        destroy(message);
    });
}

std::optional<int> Messenger::unreceived_tag(std::uint64_t set, int peer) const noexcept {
    const IncomingMessage* const first = table_.first_message(set, peer);
    return first != nullptr ? std::optional(first->label.tag) : std::nullopt;
}

std::vector<MessageLog::Entry> Messenger::unreceived() const {
    std::vector<MessageLog::Entry> entries = log_.dropped();
    table_.for_each_message(
        [&](const IncomingMessage& message) { entries.push_back(MessageLog::Entry::of(message.peer, message.label)); });
    return entries;
}

}  // namespace tutti::detail
