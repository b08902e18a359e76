#include "transport/shm/doorbell.hpp"

#include <tutti/error.hpp>

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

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

/// A datagram that holds a secret and a descriptor.
struct Parcel {
    Parcel() noexcept {
        message.msg_iov = &body;
        message.msg_iovlen = 1;
        message.msg_control = control.data();
        message.msg_controllen = control.size();
    }
    Parcel(const Parcel&) = delete;

    std::array<char, secret_length> secret{};
    iovec body{secret.data(), secret.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{};
};

}  // namespace

Doorbell::Doorbell() : socket_(checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket")) {
    std::array<std::uint64_t, 2> random{};
    checked(::getrandom(random.data(), sizeof random, 0), "draw a random name");
    address_ = fmt::format("tutti-{:016x}{:016x}", random[0], random[1]);
    checked(::bind(socket_.get(), SocketName(address_).get(), SocketName::size), "name a socket");
    const timeval patience{.tv_sec = 30, .tv_usec = 0};  // of `hand_over`, the one call that may block
    checked(::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience), "set up a socket");
}

bool Doorbell::ring(const std::string& address) const noexcept {
    const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    return ::sendto(socket_.get(), "!", 1, flags, SocketName(address).get(), SocketName::size) >= 0 ||
           errno == ECONNREFUSED;
}

void Doorbell::silence() const noexcept {
    char ring = 0;
    while (::recv(socket_.get(), &ring, 1, MSG_DONTWAIT) >= 0) {
    }
}

void Doorbell::hand_over(const std::string& address, const Descriptor& memory, bool waits) const {
    SocketName name(address);
    Parcel parcel;
    address.copy(parcel.secret.data(), secret_length, name_length);
    parcel.message.msg_name = name.get();
    parcel.message.msg_namelen = SocketName::size;
    cmsghdr* rights = CMSG_FIRSTHDR(&parcel.message);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    const int descriptor = memory.get();
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    while (::sendmsg(socket_.get(), &parcel.message, waits ? MSG_NOSIGNAL : MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
        if (errno == EAGAIN && !waits) return;
        if (errno == ECONNREFUSED) return;  // the coordinator will tell why it has gone
        if (errno != EINTR) throw_errno("pass shared memory to another rank");
    }
}

Descriptor Doorbell::take_handed_over() const {
    while (true) {
        Parcel parcel;
        if (::recvmsg(socket_.get(), &parcel.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) return {};
        std::vector<Descriptor> enclosed;
        if (const cmsghdr* rights = CMSG_FIRSTHDR(&parcel.message)) {
            for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
                int descriptor = -1;
                std::memcpy(&descriptor, CMSG_DATA(rights) + at, sizeof descriptor);
                enclosed.emplace_back(descriptor);
            }
        }
        if (!address_.ends_with(std::string_view(parcel.secret.data(), secret_length))) continue;
        if (!enclosed.empty()) return std::move(enclosed.front());
        errno = EMFILE;  // the kernel drops a descriptor that does not fit
        throw_errno("receive shared memory from another rank");
    }
}

}  // namespace tutti::detail
