#include "bootstrap/joining/bootstrap_client.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/deadline.hpp"
#include "base/text.hpp"
#include "control/succession/follower.hpp"

namespace tutti::detail {

using std::chrono::milliseconds;

namespace {

[[noreturn]] void throw_lost(const Gone& gone) {
    throw Error(Errc::peer_lost, fmt::format("cannot join the job: rank {} {}", gone.rank, gone.reason), {gone.rank});
}

}  // namespace

BootstrapClient::BootstrapClient(Joined& joined, const Settings& settings, bool is_replacement)
    : joined_(joined), settings_(settings), is_replacement_(is_replacement) {}

template <class T, class Attempt>
T BootstrapClient::await(int descriptor, milliseconds limit, std::string_view what, Attempt attempt,
                         milliseconds longest_sleep) {
    const milliseconds poll_period = std::min(settings_.liveness / heartbeats_per_liveness, longest_sleep);
    // The coordinator keeps the start's deadline, and names who is missing. So this one is a little later.
    for (const Deadline deadline(std::min(limit, longest_timeout) + std::chrono::seconds(5)); !deadline.has_passed();) {
        read_messages();
        if (std::optional<T> result = attempt()) return std::move(*result);
        throw_if_senders_lost();
        const short events = joined_.control.connection->flush() ? POLLIN : POLLIN | POLLOUT;
        std::array<pollfd, 2> watched{{{joined_.control.connection->descriptor(), events, 0}, {descriptor, POLLIN, 0}}};
        ::poll(watched.data(), watched.size(), static_cast<int>(poll_period.count()));
    }
    throw Error(Errc::timeout, fmt::format("cannot join the job: waited {} for {}", duration_text(limit), what));
}

Offers BootstrapClient::exchange(const Message& offer, const std::function<void()>& check) {
    constexpr milliseconds check_period{500};
    joined_.control.connection->send(offer);
    Clock::time_point next_check = Clock::now() + check_period;
    return await<Offers>(-1, settings_.startup_timeout, "an answer from the coordinator", [&] {
        if (check && !offers_ && Clock::now() >= next_check) {
            check();
            next_check = Clock::now() + check_period;
        }
        return std::exchange(offers_, {});
    });
}

Offers BootstrapClient::exchange_while_polling(const Message& offer, const std::function<void()>& poll) {
    joined_.control.connection->send(offer);
    const auto attempt = [&] {
        poll();
        return std::exchange(offers_, {});
    };
    return await<Offers>(-1, settings_.startup_timeout, "an answer from the coordinator", attempt, milliseconds(1));
}

TraceSession BootstrapClient::join_trace() {
    const auto ask = [&](std::string path) {
        joined_.control.connection->send(TraceQuery{trace_now(), joined_.rank, std::move(path)});
        auto answer = await<TraceAnswer>(-1, settings_.startup_timeout, "the coordinator's time",
                                         [&] { return std::exchange(trace_answer_, {}); });
        if (!answer.fault.message.empty()) throw Error(answer.fault.code, answer.fault.message);
        return answer;
    };
    const std::string own_path = std::filesystem::absolute(settings_.trace).lexically_normal();
    const TraceAnswer first = ask(own_path);
    TraceSession session{first.trace, own_path, first.run};
    constexpr int readings = 16;
    for (int reading = 0; reading < readings; ++reading) {
        const TraceAnswer answer = ask({});
        session.offset.calibrate({answer.asked, answer.time, trace_now()});
    }
    return session;
}

Reconfigured BootstrapClient::await_admission() {
    joined_.control.connection->send(Ready{});
    return await<Reconfigured>(-1, settings_.timeout, "the running ranks to call admit()", [&] {
        send_heartbeat();
        return std::exchange(admission_, {});
    });
}

Descriptor BootstrapClient::await_memory(WakeupSocket& wakeup_socket, std::vector<int> memory_senders) {
    memory_senders_ = std::move(memory_senders);
    const std::string what = "shared memory from " + ranks_text(memory_senders_);
    return await<Descriptor>(wakeup_socket.descriptor(), settings_.startup_timeout, what, [&] {
        send_heartbeat();
        Descriptor memory = wakeup_socket.take_host_memory();
        return memory ? std::optional(std::move(memory)) : std::nullopt;
    });
}

void BootstrapClient::send_heartbeat() {
    if (Clock::now() < next_heartbeat_) return;
    const ContactInfo& contact = joined_.control.connection->contact();
    if (++unanswered_heartbeats_ > heartbeats_per_liveness && !contact.is_in_parent()) {
        const Fault fault = silent_coordinator(contact.is_in_rank_zero);
        throw Error(fault.code, fault.message, fault.ranks);
    }
    joined_.control.connection->send(Heartbeat{});
    next_heartbeat_ = Clock::now() + settings_.liveness / heartbeats_per_liveness;
}

void BootstrapClient::read_messages() {
    while (!offers_ && !admission_ && !trace_answer_) {
        std::optional<Message> message = joined_.control.connection->receive();
        if (!message) return;
        unanswered_heartbeats_ = 0;
        if (std::holds_alternative<Heartbeat>(*message)) continue;
        if (const auto* refused = std::get_if<Refused>(&*message))
            throw Error(refused->fault.code, refused->fault.message, refused->fault.ranks);
        if (const auto* gone = std::get_if<Gone>(&*message); gone != nullptr && !is_replacement_) throw_lost(*gone);
        if (auto* offers = std::get_if<Offers>(&*message)) {
            offers_ = std::move(*offers);
        } else if (auto* admission = std::get_if<Reconfigured>(&*message)) {
            admission_ = *admission;
            joined_.control.early_messages.push_back(std::move(*message));  // a successor may need it
        } else if (auto* answer = std::get_if<TraceAnswer>(&*message)) {
            trace_answer_ = std::move(*answer);
        } else {
            joined_.control.early_messages.push_back(std::move(*message));
        }
    }
}

/// A replacement joins a running job, in which ranks come and go. It only needs one of its memory senders to live.
void BootstrapClient::throw_if_senders_lost() const {
    std::size_t senders_left = memory_senders_.size();
    for (const Message& message : joined_.control.early_messages) {
        const auto* gone = std::get_if<Gone>(&message);
        if (gone != nullptr && !gone->left && std::ranges::binary_search(memory_senders_, gone->rank) &&
            --senders_left == 0)
            throw_lost(*gone);
    }
}

}  // namespace tutti::detail
