// What ranks, the coordinator and launchers tell each other.
#include <algorithm>
#include <set>

#include "control/cipher.hpp"
#include "control/codec.hpp"
#include "control/coordinator/coordinator.hpp"
#include "control/serialize.hpp"
#include "fuzz/target.hpp"
#include "launcher/messages.hpp"

namespace tutti::fuzz {

namespace {

using namespace detail;
using namespace std::chrono_literals;

/// One of each alternative, so that a new kind of message has a seed.
template <class... Kinds>
std::vector<std::variant<Kinds...>> one_of_each(const std::variant<Kinds...>& /*any*/) {
    return {Kinds{}...};
}

/// The messages in `bytes`, which arrive `step` at a time, as frames again. Nothing if they are refused.
std::optional<Inputs> frames_in(std::string_view bytes, std::size_t step) {
    return parsed({Errc::system, Errc::mismatch}, [&] {
        Decoder decoder;
        Inputs found;
        for (std::size_t at = 0; at < bytes.size(); at += step) {
            decoder.append(bytes.substr(at, step));
            while (const auto message = decoder.next()) found.push_back(encode(*message));
        }
        return found;
    });
}

bool accepts_frames(std::string_view input) {
    const auto found = frames_in(input, input.size());
    require(frames_in(input, 3) == found);
    for (const std::string& frame : found.value_or(Inputs())) require(frames_in(frame, 1) == Inputs{frame});
    return found.has_value();
}

/// The input's bits are those that flip on the way from a rank to the coordinator. No altered text may come out.
bool accepts_records(std::string_view input) {
    const std::string text = "one, two, three";
    Cipher rank("key", Cipher::Role::rank);
    Cipher server("key", Cipher::Role::coordinator);
    std::string found;
    bool is_altered = false;
    const auto carry = [&] {
        for (char byte : std::exchange(rank.output(), {})) {
            const unsigned flips = take_byte(input);
            is_altered |= flips != 0;
            byte = static_cast<char>(static_cast<unsigned char>(byte) ^ flips);
            found += server.decrypt({&byte, 1});
        }
        return rank.decrypt(std::exchange(server.output(), {})).empty();
    };
    for (std::size_t at = 0; at < text.size(); at += 5) {
        rank.encrypt(text.substr(at, 5));
        if (!parsed({Errc::system}, carry)) break;
    }
    require(text.starts_with(found) && (found == text) != is_altered);
    return !is_altered;
}

SetRecord record_with(std::uint64_t digest) {
    return {1, {0, 1, 2}, 1, {{0, digest, "allreduce", "bias", {{"count", std::to_string(digest)}}, "a.cpp:1"}}};
}

Inputs frame_seeds() {
    Inputs seeds{encode(Leave{{record_with(1)}}) + encode(Offers{{"a", "b"}})};
    for (const Message& message : one_of_each(Message())) seeds.push_back(encode(message));
    return seeds;
}

/// Plays a job to the coordinator. An event is a byte for its kind, one for its subject, and for a message the length
/// of its body in one byte and the body.
class PlayedJob {
public:
    enum Event : std::uint8_t { message, disconnection, end_of_process, time_passes, kinds_of_event };
    static constexpr int size = 3;
    static constexpr int spare = 2;

    static Join join_of(int rank) { return {rank, size, 2s, 5s, "offer"}; }

    explicit PlayedJob(std::optional<StandbyRole> standby = {}) : coordinator_(size, spare, standby) {}

    /// Returns whether all messages were well formed.
    bool play(std::string_view events) {
        bool is_well_formed = true;
        while (!events.empty()) {
            const unsigned event = take_byte(events) % kinds_of_event;
            const unsigned subject = take_byte(events);
            ClientId& client = clients_[subject % clients_.size()];
            if (event == message) {
                const unsigned length = take_byte(events);
                const std::string_view body = events.substr(0, length);
                events.remove_prefix(body.size());
                is_well_formed &= send(client, body);
            } else if (event == disconnection) {
                coordinator_.disconnect(client, now_);
                client += clients_.size();
            } else if (event == end_of_process) {
                coordinator_.lose({static_cast<int>(subject % (size + spare)), "was killed"}, now_);
            } else {
                for (unsigned tick = 0; tick <= subject % 32; ++tick) coordinator_.tick(now_ += 250ms);
            }
            check_effects();
        }
        return is_well_formed;
    }

private:
    bool send(ClientId client, std::string_view body) {
        auto decoded = parsed({Errc::system}, [&] { return deserialize<Message>(body); });
        if (!decoded) return false;
        known_.insert(client);
        coordinator_.receive(client, std::move(*decoded), now_);
        return true;
    }

    void check_effects() {
        const Effects effects = coordinator_.take_effects();
        for (const Delivery& delivery : effects.deliveries) {
            for (const ClientId client : delivery.clients) {
                require(known_.contains(client) && !dismissed_.contains(client));
                if (is_last_message(delivery.message)) dismissed_.insert(client);
            }
        }
        for (const RankLoss& eviction : effects.evictions) require(!coordinator_.client_of(eviction.rank));
        require(coordinator_.tick_interval().value_or(1ms) > 0ms);
    }

    Coordinator coordinator_;
    ControlTime now_{};
    std::array<ClientId, size + 2> clients_{0, 1, 2, 3, 4};
    std::set<ClientId> known_;
    std::set<ClientId> dismissed_;
};

std::string event_of(PlayedJob::Event event, int subject) {
    return {static_cast<char>(event), static_cast<char>(subject)};
}

std::string event_of(int client, const Message& message) {
    const std::string body = serialize(message);
    require(body.size() < 256);
    return event_of(PlayedJob::message, client) + static_cast<char>(body.size()) + body;
}

Inputs coordinator_seeds() {
    std::string start;
    for (int rank = 0; rank < PlayedJob::size; ++rank) start += event_of(rank, PlayedJob::join_of(rank));
    const std::string pause = event_of(PlayedJob::time_passes, 2);
    const std::vector all{0, 1, 2};
    const auto order_of = [&](std::uint64_t first, std::uint64_t second) {
        return CallOrder{{{first, 1, all, {{0, 0, true, "a"}}}, {second, 1, all, {{1, 0, true, "b"}}}}};
    };
    const auto by_each = [](const std::vector<int>& ranks, const Message& message) {
        std::string events;
        for (const int rank : ranks) events += event_of(rank, message);
        return events;
    };
    Inputs seeds{
        start + event_of(1, LinkDown{2}) + event_of(0, Reconfigure{1, 2, all}) + event_of(0, ReconfigureWaiting{1, 2}) +
            by_each({1, 2}, Reconfigure{1, 2, all}) + pause,
        start + event_of(3, PlayedJob::join_of(3)) + event_of(3, Ready{}) +
            by_each(all, Reconfigure{.set = 1, .successor = 2, .members = all, .admits = true, .at_least = 1}) +
            event_of(3, StatusQuery{{0}}) + event_of(0, PeerStatus{0, "idle"}) + pause,
        start + event_of(0, Waiting{1, all, 0}) + event_of(0, Answer{0, record_with(1)}) +
            event_of(1, Answer{0, record_with(2)}) + event_of(0, Answer{1, record_with(1)}) + pause,
        start + event_of(0, Leave{{record_with(1)}}) + event_of(1, Leave{{record_with(2)}}) +
            event_of(3, PlayedJob::join_of(0)) + pause,
        start + event_of(0, order_of(1, 2)) + event_of(1, order_of(2, 1)) + pause,
        start + event_of(1, SetFailed{1, all, 0, {Errc::peer_lost, "lost", {2}}}) +
            event_of(PlayedJob::disconnection, 2) + event_of(PlayedJob::end_of_process, 2) +
            event_of(PlayedJob::time_passes, 31),
    };
    for (const Message& message : one_of_each(Message()))
        seeds.emplace_back(start).append(event_of(1, message)).append(pause);
    return seeds;
}

Inputs standby_seeds() {
    const std::vector all{0, 1, 2};
    const StateReport report{.liveness = 2s, .committed = {0, all}};
    StateReport rich = report;
    rich.accepted = {{1, {1, 2}}};
    rich.replacements = {{3, "a"}};
    rich.outcomes = {{2, all}};
    const std::string start = event_of(PlayedJob::end_of_process, 0) + event_of(1, Greeting{1}) +
                              event_of(2, Greeting{2}) + event_of(1, Reconfigure{1, 2, all}) + event_of(1, report) +
                              event_of(2, Gone{3, true}) + event_of(2, rich);
    const std::string votes = event_of(1, AcceptView{2}) + event_of(2, AcceptView{2});
    Inputs seeds;
    for (const Message& message : one_of_each(Message()))
        seeds.emplace_back(start).append(event_of(2, message)).append(votes + event_of(PlayedJob::time_passes, 31));
    return seeds;
}

template <class T>
bool comes_round(std::string_view body) {
    const auto content = parsed({Errc::system}, [&] { return deserialize<T>(body); });
    if (!content) return false;
    const std::string bytes = serialize(*content);
    require(bytes.size() == body.size() && serialize(deserialize<T>(bytes)) == bytes);
    return true;
}

bool accepts_launcher_message(std::string_view input) {
    return comes_round<LauncherMessage>(input) || comes_round<AgentConfig>(input);
}

Inputs launcher_seeds() {
    AgentConfig config;
    config.assignment.ranks = {0, 1};
    config.assignment.command = {"train", "--epochs"};
    Inputs seeds{serialize(config)};
    for (const LauncherMessage& message : one_of_each(LauncherMessage())) seeds.push_back(serialize(message));
    return seeds;
}

}  // namespace

const Target frames{"frames", accepts_frames, frame_seeds};
const Target records{"records", accepts_records, [] { return Inputs{std::string(100, '\0')}; }};
const Target coordinator{"coordinator", [](std::string_view input) { return PlayedJob().play(input); },
                         coordinator_seeds};
const Target standby{"standby", [](std::string_view input) { return PlayedJob(StandbyRole{1, 2s}).play(input); },
                     standby_seeds};
const Target launchers{"launchers", accepts_launcher_message, launcher_seeds};

}  // namespace tutti::fuzz
