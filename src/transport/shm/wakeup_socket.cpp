#include "transport/shm/wakeup_socket.hpp"

#include <tutti/error.hpp>

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t name_length = 22;
constexpr std::size_t secret_length = 16;

struct SocketName {
    explicit SocketName(const std::string& address) noexcept { address.copy(name.sun_path + 1, name_length); }
    sockaddr* get() noexcept { return reinterpret_cast<sockaddr*>(&name); }

    static constexpr socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + name_length;
    sockaddr_un name{AF_UNIX, {}};
};

/// A message that passes memory.
struct Datagram {
    Datagram() noexcept {
        message.msg_iov = parts.data();
        message.msg_iovlen = parts.size();
        message.msg_control = control.data();
        message.msg_controllen = control.size();
    }
    Datagram(const Datagram&) = delete;

    /// The first of the descriptors that came with it. The others are closed.
    Descriptor take_descriptor() const noexcept {
        Descriptor first;
        const cmsghdr* const rights = CMSG_FIRSTHDR(&message);
        for (std::size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
            int number = -1;
            std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
            if (Descriptor enclosed(number); !first) first = std::move(enclosed);
        }
        return first;
    }

    std::array<char, secret_length> secret{};
    WakeupSocket::Label label;
    std::array<iovec, 2> parts{{{secret.data(), secret.size()}, {&label, sizeof label}}};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{};
};

Descriptor open_datagram_socket() {
    return Descriptor(checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
}

}  // namespace

WakeupProbe::WakeupProbe() : socket_(open_datagram_socket()) {}

bool WakeupProbe::reaches(const std::string& address) const noexcept {
    return ::connect(socket_.get(), SocketName(address).get(), SocketName::size) == 0;
}

WakeupSocket::WakeupSocket() : socket_(open_datagram_socket()) {
    std::array<std::uint64_t, 2> random{};
    checked(::getrandom(random.data(), sizeof random, 0), "draw a random name");
    address_ = fmt::format("tutti-{:016x}{:016x}", random[0], random[1]);
    checked(::bind(socket_.get(), SocketName(address_).get(), SocketName::size), "name a socket");
    const timeval limit{.tv_sec = 30, .tv_usec = 0};  // of `pass_memory`, the one call that may block
    checked(::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit), "set up a socket");
}

bool WakeupSocket::wake(const std::string& address) const noexcept {
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    return ::sendto(socket_.get(), "!", 1, flags, SocketName(address).get(), SocketName::size) >= 0 ||
           errno == ECONNREFUSED;
}

bool WakeupSocket::drain() {
    for (bool was_woken = false;;) {
        Datagram datagram;
        if (::recvmsg(socket_.get(), &datagram.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) return was_woken;
        Descriptor memory = datagram.take_descriptor();
        if (address_.ends_with(std::string_view(datagram.secret.data(), secret_length))) {
            attachments_.push_back({datagram.label, std::move(memory)});
        } else {
            was_woken = true;
        }
    }
}

void WakeupSocket::receive_attachments() {
    if (drain()) wake(address_);
}

bool WakeupSocket::send(const std::string& address, Label label, const Descriptor& memory, int flags) const noexcept {
    SocketName name(address);
    Datagram datagram;
    address.copy(datagram.secret.data(), secret_length, name_length);
    datagram.label = label;
    datagram.message.msg_name = name.get();
    datagram.message.msg_namelen = SocketName::size;
    cmsghdr* rights = CMSG_FIRSTHDR(&datagram.message);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    const int descriptor = memory.get();
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    // Of a rank that has gone, the coordinator will tell why.
    return ::sendmsg(socket_.get(), &datagram.message, MSG_NOSIGNAL | flags) >= 0 || errno == ECONNREFUSED;
}

void WakeupSocket::pass_memory(const std::string& address, const Descriptor& memory) const {
    while (!send(address, {}, memory, 0)) {
        if (errno != EINTR) throw_errno("pass shared memory to another rank");
    }
}

bool WakeupSocket::try_pass_memory(const std::string& address, Label label, const Descriptor& memory) const noexcept {
    return send(address, label, memory, MSG_DONTWAIT);
}

Descriptor WakeupSocket::take_host_memory() {
    drain();
    const auto found = std::ranges::find_if(attachments_, &Label::is_host_memory, &Attachment::label);
    if (found == attachments_.end()) return {};
    if (found->memory) return std::move(found->memory);
    errno = EMFILE;  // the kernel drops a descriptor that does not fit
    throw_errno("receive shared memory from another rank");
}

}  // namespace tutti::detail
