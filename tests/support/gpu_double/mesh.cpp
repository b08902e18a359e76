#include "mesh.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace tutti::gpu_double {
namespace {

void make_room(Message& message) {
    constexpr std::size_t huge_page = 2 << 20;
    const std::size_t bytes = message.header.bytes;
    if (bytes == 0) return;
    // With small pages, page faults would take most of a large message's time.
    const std::size_t rounded = (bytes + huge_page - 1) / huge_page * huge_page;
    void* block = bytes < huge_page ? std::malloc(bytes) : std::aligned_alloc(huge_page, rounded);
    if (block == nullptr) fault("the double has no memory for a message");
    if (bytes >= huge_page) madvise(block, rounded, MADV_HUGEPAGE);
    message.block.reset(static_cast<std::byte*>(block));
}

/// What is left of a header and its payload after `done` bytes.
std::array<iovec, 2> remainder_of(Header& header, std::span<const std::byte> payload, std::size_t done) {
    const std::size_t of_header = std::min(done, sizeof header);
    const auto rest = payload.subspan(done - of_header);
    return {{{reinterpret_cast<std::byte*>(&header) + of_header, sizeof header - of_header},
             {const_cast<std::byte*>(rest.data()), rest.size()}}};
}

}  // namespace

Mesh::Mesh(int rank, int size) : rank_(rank), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), links_(size) {
    if (wake_.get() < 0) fault("the double has run out of file descriptors");
}

void Mesh::adopt(std::vector<Descriptor> sockets) {
    const Lock lock(mutex_);
    for (std::size_t peer = 0; peer < sockets.size(); ++peer) links_[peer].socket = std::move(sockets[peer]);
}

void Mesh::pump(const std::function<void(int, const Header&)>& on_launch) {
    std::vector<pollfd> watched;
    std::vector<Header> launches;
    Lock lock(mutex_);
    while (!closed_) {
        watched.clear();
        for (const Link& link : links_) {
            const auto events = static_cast<short>(link.outbox.empty() ? POLLIN : POLLIN | POLLOUT);
            watched.push_back({link.readable ? link.socket.get() : -1, events, 0});
        }
        watched.push_back({wake_.get(), POLLIN, 0});
        lock.unlock();
        poll(watched.data(), watched.size(), -1);
        eventfd_t wakes = 0;
        if (watched.back().revents != 0) eventfd_read(wake_.get(), &wakes);
        for (std::size_t peer = 0; peer < links_.size(); ++peer) {
            if (watched[peer].revents == 0) continue;
            lock.lock();
            read_some(links_[peer], launches);
            write_some(links_[peer]);
            lock.unlock();
            for (const Header& header : launches) on_launch(static_cast<int>(peer), header);
            launches.clear();
        }
        changed_.notify_all();
        lock.lock();
    }
    links_.clear();
}

void Mesh::close() {
    const Lock lock(mutex_);
    closed_ = true;
    wake();
}

void Mesh::post(int peer, Header header, std::span<const std::byte> payload) {
    header.bytes = payload.size();
    if (peer == rank_) {
        if (header.kind != Header::Kind::data) return;
        Message message{header, {}};
        make_room(message);
        std::ranges::copy(payload, message.payload().begin());
        const Lock lock(mutex_);
        links_[peer].inbox[channel_of(header.signature.call)].push_back(std::move(message));
        return;
    }
    const Lock lock(mutex_);
    Link& link = links_[peer];
    if (!link.writable) return;
    link.outbox.push_back({header, payload});
    if (link.outbox.size() > 1) return;
    write_some(link);
    if (!link.outbox.empty()) wake();
}

std::optional<Message> Mesh::take(int peer, const Header& own) {
    const Channel channel = counterpart(channel_of(own.signature.call));
    const auto has_abandoned = [&](const Link& link) {
        return (channel == Channel::collective || &link == &links_[peer]) &&
               link.abandoned.contains({channel, own.sequence});
    };
    Lock lock(mutex_);
    auto& inbox = links_[peer].inbox[channel];
    changed_.wait(lock, [&] { return interrupted_ || !inbox.empty() || std::ranges::any_of(links_, has_abandoned); });
    if (interrupted_ || inbox.empty()) return std::nullopt;
    Message message = std::move(inbox.front());
    inbox.pop_front();
    return message;
}

bool Mesh::flush(int peer) {
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return interrupted_ || links_[peer].outbox.empty(); });
    return !interrupted_;
}

void Mesh::drop_payloads() {
    const Lock lock(mutex_);
    for (Link& link : links_) {
        if (std::ranges::all_of(link.outbox, [](const Outgoing& outgoing) { return outgoing.payload.empty(); }))
            continue;
        link.writable = false;
        link.outbox.clear();
    }
}

void Mesh::interrupt() {
    const Lock lock(mutex_);
    interrupted_ = true;
    changed_.notify_all();
}

bool Mesh::sleep_until(Time time) {
    Lock lock(mutex_);
    if (time > now()) changed_.wait_until(lock, time, [&] { return interrupted_; });
    return !interrupted_;
}

void Mesh::await_interruption() {
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return interrupted_; });
}

void Mesh::write_some(Link& link) {
    while (!link.outbox.empty()) {
        Outgoing& next = link.outbox.front();
        auto parts = remainder_of(next.header, next.payload, next.sent);
        msghdr message{};
        message.msg_iov = parts.data();
        message.msg_iovlen = parts.size();
        const ssize_t sent = sendmsg(link.socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) {
            if (errno == EAGAIN || errno == EINTR) return;
            link.writable = false;
            link.outbox.clear();
            return;
        }
        next.sent += sent;
        if (next.sent < sizeof(Header) + next.payload.size()) return;
        link.outbox.pop_front();
    }
}

void Mesh::read_some(Link& link, std::vector<Header>& launches) {
    while (true) {
        Message& next = link.partial;
        const bool in_header = link.received < sizeof(Header);
        const iovec part = in_header ? remainder_of(next.header, {}, link.received)[0]
                                     : remainder_of(next.header, next.payload(), link.received)[1];
        const ssize_t received = recv(link.socket.get(), part.iov_base, part.iov_len, MSG_DONTWAIT);
        if (received <= 0) {
            link.readable = received < 0 && (errno == EAGAIN || errno == EINTR);
            link.writable = link.writable && link.readable;
            return;
        }
        link.received += received;
        if (static_cast<std::size_t>(received) < part.iov_len) return;
        if (in_header && next.header.bytes > 0) {
            make_room(next);
            continue;
        }
        const Channel channel = channel_of(next.header.signature.call);
        switch (next.header.kind) {
        case Header::Kind::connecting:
        case Header::Kind::launched: launches.push_back(next.header); break;
        case Header::Kind::abandoned: link.abandoned.emplace(channel, next.header.sequence); break;
        case Header::Kind::data: link.inbox[channel].push_back(std::move(next)); break;
        }
        link.received = 0;
    }
}

void Mesh::wake() { eventfd_write(wake_.get(), 1); }

}  // namespace tutti::gpu_double
