#include "rendezvous.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "state.hpp"

namespace tutti::gpu_double {
namespace {

constexpr int for_ever = -1;

Descriptor checked_socket(int number) {
    if (number < 0) fault(std::string("the double cannot open a socket: ") + std::strerror(errno));
    const int buffer_bytes = 1 << 20;
    setsockopt(number, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
    return Descriptor(number);
}

Descriptor new_socket() { return checked_socket(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

/// Calls `bind` or `connect` with the rank's name.
template <class Function>
bool at_name(Function function, const Descriptor& socket, std::uint64_t key, int rank) {
    sockaddr_un address{AF_UNIX, {}};
    const std::string name = "gpu-double-" + std::to_string(key) + "-" + std::to_string(rank);
    name.copy(address.sun_path + 1, name.size());
    return function(socket.get(), reinterpret_cast<sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + 1 + name.size()) == 0;
}

/// Waits for input on `socket`, if there is one. False if told to stop.
bool pause_for(int socket, int stop, int milliseconds) {
    std::array<pollfd, 2> watched{{{stop, POLLIN, 0}, {socket, POLLIN, 0}}};
    while (poll(watched.data(), watched.size(), milliseconds) < 0) continue;
    return watched[0].revents == 0;
}

void send_card(const Descriptor& socket, const Card& card) { send(socket.get(), &card, sizeof card, MSG_NOSIGNAL); }

/// A peer that has gone is waited for like one that never came.
bool receive_card(const Descriptor& socket, const Card& own, Card& card, int stop) {
    if (!pause_for(socket.get(), stop, for_ever)) return false;
    if (recv(socket.get(), &card, sizeof card, MSG_WAITALL) != sizeof card) return pause_for(-1, stop, for_ever);
    if (card.size != own.size) fault("ranks disagree on the size of a communicator");
    return true;
}

}  // namespace

BootstrapClient meet(std::uint64_t key, const Card& own, int stop) {
    BootstrapClient meeting{std::vector<Card>(own.size, own), std::vector<Descriptor>(own.size)};
    const Descriptor listener = new_socket();
    if (!at_name(bind, listener, key, own.rank)) fault("two members of a communicator have the same rank");
    listen(listener.get(), own.size);

    for (int lower = 0; lower < own.rank; ++lower) {
        meeting.sockets[lower] = new_socket();
        for (int attempt = 0; !at_name(connect, meeting.sockets[lower], key, lower); ++attempt) {
            if (!pause_for(-1, stop, std::min(1 + attempt / 8, 20))) return {};
        }
        send_card(meeting.sockets[lower], own);
    }
    for (int higher = own.rank + 1; higher < own.size; ++higher) {
        if (!pause_for(listener.get(), stop, for_ever)) return {};
        Descriptor socket = checked_socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
        Card card;
        if (!receive_card(socket, own, card, stop)) return {};
        if (meeting.sockets[card.rank].get() >= 0) fault("two members of a communicator have the same rank");
        send_card(socket, own);
        meeting.cards[card.rank] = card;
        meeting.sockets[card.rank] = std::move(socket);
    }
    for (int lower = 0; lower < own.rank; ++lower) {
        if (!receive_card(meeting.sockets[lower], own, meeting.cards[lower], stop)) return {};
    }
    return meeting;
}

}  // namespace tutti::gpu_double
