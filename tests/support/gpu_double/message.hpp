// What the ranks of a communicator send one another.
#pragma once

#include <nccl.h>

#include <cstdlib>
#include <memory>
#include <span>

#include "state.hpp"

namespace tutti::gpu_double {

enum class Call { all_reduce, reduce, broadcast, all_gather, reduce_scatter, send, receive };

/// Between two ranks, the operations of a channel match those of its counterpart in order.
enum class Channel { collective, send, receive };

constexpr Channel channel_of(Call call) {
    return call == Call::send ? Channel::send : call == Call::receive ? Channel::receive : Channel::collective;
}

constexpr Channel counterpart(Channel channel) {
    return channel == Channel::send ? Channel::receive : channel == Channel::receive ? Channel::send : channel;
}

/// The arguments on which ranks must agree.
struct Signature {
    Call call = Call::all_reduce;
    ncclDataType_t type = ncclInt8;
    std::size_t count = 0;
    ncclRedOp_t op = ncclSum;
    int root = 0;

    bool operator==(const Signature&) const = default;
};

struct Header {
    enum class Kind {
        connecting,  ///< The host needs a connection for the call, and for the algorithm in `sequence`.
        launched,    ///< The host has launched the operation.
        data,        ///< Its kernel is running.
        abandoned,   ///< Its kernel has been aborted.
    };

    Kind kind = Kind::data;
    Signature signature;
    std::uint64_t sequence = 0;  ///< The operation's number in its channel.
    std::uint64_t kernel = 0;    ///< The kernel's number on its device.
    int priority = 0;            ///< Of its stream.
    std::uint64_t scalar = 0;
    Time begin{};
    std::size_t bytes = 0;
};

struct Message {
    struct Free {
        void operator()(std::byte* block) const { std::free(block); }
    };

    Header header;
    std::unique_ptr<std::byte, Free> block;

    std::span<std::byte> payload() const { return {block.get(), header.bytes}; }
};

}  // namespace tutti::gpu_double
