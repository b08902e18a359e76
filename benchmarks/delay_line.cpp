// Usage: delay_line TAP TAP MICROSECONDS
//
// Passes packets between two tap devices, in both directions, holding each for a time. It stands in for netem, which
// not every kernel has. Packets stay as large as TCP made them, so a gigabit a second costs little of a core.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "base/descriptor.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using tutti::detail::checked;

struct Packet {
    Clock::time_point due;
    int exit;
    std::vector<char> bytes;
};

int open_tap(const std::string& name) {
    const int tap = checked(::open("/dev/net/tun", O_RDWR | O_NONBLOCK), "open /dev/net/tun");
    ifreq request{};
    request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    checked(::ioctl(tap, TUNSETIFF, &request), "attach to " + name);
    checked(::ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6), "keep packets large");
    return tap;
}

[[noreturn]] void relay(int one, int other, Clock::duration delay) {
    ::prctl(PR_SET_TIMERSLACK, 1);
    std::array<pollfd, 2> taps{{{one, POLLIN, 0}, {other, POLLIN, 0}}};
    std::vector<char> buffer(1 << 17);
    for (std::deque<Packet> held;;) {
        for (const auto& [entry, exit] : {std::pair(one, other), std::pair(other, one)}) {
            for (ssize_t size = 0; (size = ::read(entry, buffer.data(), buffer.size())) > 0;) {
                held.push_back({Clock::now() + delay, exit, {buffer.begin(), buffer.begin() + size}});
            }
        }
        for (; !held.empty() && held.front().due <= Clock::now(); held.pop_front()) {
            std::ignore = ::write(held.front().exit, held.front().bytes.data(), held.front().bytes.size());
        }
        const std::chrono::nanoseconds wait = held.empty() ? delay : held.front().due - Clock::now();
        const timespec limit{0, std::clamp<long>(wait.count(), 0, 999'999'999)};
        ::ppoll(taps.data(), taps.size(), held.empty() ? nullptr : &limit, nullptr);
    }
}

}  // namespace

int main(int count, char** arguments) try {
    if (count == 4) {
        relay(open_tap(arguments[1]), open_tap(arguments[2]), std::chrono::microseconds(std::stoi(arguments[3])));
    }
    std::fputs("usage: delay_line TAP TAP MICROSECONDS\n", stderr);
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "delay_line: %s\n", error.what());
    return 1;
}
