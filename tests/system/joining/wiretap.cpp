// Usage: wiretap TAP TAP TEXT
//
// Passes packets between two tap devices, and prints "saw the text" for the first that holds TEXT. Once there is a file
// called "alter", it changes one bit of the next large packet. Checksums are left to the devices, so TCP cannot tell.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>
#include <tuple>
#include <utility>

#include "base/descriptor.hpp"

namespace {

using tutti::detail::checked;

int attach_to(const std::string& name) {
    const int tap = checked(::open("/dev/net/tun", O_RDWR | O_NONBLOCK), "open /dev/net/tun");
    ifreq request{};
    request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    checked(::ioctl(tap, TUNSETIFF, &request), "attach to " + name);
    checked(::ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4), "leave checksums out");
    return tap;
}

[[noreturn]] void watch(int one, int other, std::string_view text) {
    constexpr ssize_t large = 1400;  // more than any packet of headers and small messages
    std::array<pollfd, 2> taps{{{one, POLLIN, 0}, {other, POLLIN, 0}}};
    std::string packet(1 << 17, '\0');
    bool has_seen = false;
    bool has_altered = false;
    std::fputs("ready\n", stderr);
    while (true) {
        ::poll(taps.data(), taps.size(), -1);
        for (const auto& [entry, exit] : {std::pair(one, other), std::pair(other, one)}) {
            const ssize_t size = ::read(entry, packet.data(), packet.size());
            if (size <= 0) continue;
            const bool has_text = std::string_view(packet.data(), size).find(text) != std::string_view::npos;
            if (has_text && !std::exchange(has_seen, true)) std::fputs("saw the text\n", stderr);
            if (size > large && ::access("alter", F_OK) == 0 && !std::exchange(has_altered, true)) packet[large] ^= 1;
            std::ignore = ::write(exit, packet.data(), size);
        }
    }
}

}  // namespace

int main(int count, char** arguments) try {
    if (count == 4) watch(attach_to(arguments[1]), attach_to(arguments[2]), arguments[3]);
    std::fputs("usage: wiretap TAP TAP TEXT\n", stderr);
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "wiretap: %s\n", error.what());
    return 1;
}
