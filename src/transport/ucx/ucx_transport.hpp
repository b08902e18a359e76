// Frames between hosts, as UCX active messages: over InfiniBand or RoCE where present, otherwise over TCP.
#pragma once

#include "base/ports.hpp"
#include "transport/transport.hpp"

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

/// A peer that closes its transport is reported as broken, like one that dies, after every frame that it flushed.
/// A forked child may only destroy the transport, which then touches nothing that it shares with its parent.
class UcxTransport : public Transport {
public:
    /// What other ranks need to reach this one. Bytes, not text.
    virtual std::string address() const = 0;

    /// Call it once, before the first `try_send` or `poll`. The address of a rank that is never reached may be empty.
    virtual void set_addresses(std::vector<std::string> by_rank) = 0;

    /// For a rank that has joined later. Its frames may come sooner.
    virtual void set_address(int rank, std::string address) = 0;
};

/// How a transport is attached to the network. The user's UCX_* variables override the first three.
struct InterfaceSelection {
    std::string devices{};  ///< Written as in UCX_NET_DEVICES.
    Ports ports{};
    bool prefers_ipv6 = false;
    bool is_tcp_only = false;  ///< Leaves out the RDMA ports, whatever the user's variables say.
};

/// The devices and the family that UCX will go by.
InterfaceSelection with_ucx_variables(InterfaceSelection selection);

/// The ways in which a rank can be reached.
struct NetworkTraits {
    /// `address` is that of a `UcxTransport`, or empty.
    static NetworkTraits of(std::string_view address) noexcept;

    bool has_tcp = false;
    bool has_rdma = false;
    bool has_remote_reads = false;
};

/// Every message carries the proof for its sender and receiver, and one with another proof is dropped. It is the same
/// in all their messages, so it costs a comparison, and keeps out only those who cannot read that pair's traffic.
using FrameProof = std::array<std::uint64_t, 2>;
using ProofSource = std::function<FrameProof(int from, int to)>;

/// Encrypts the messages from one rank to another. Nonces count from 0, so no two transports may ever get the same key
/// for sending.
using FrameKey = std::array<unsigned char, 32>;
using KeySource = std::function<FrameKey(int from, int to)>;

/// Loads UCX at first use, and throws `Errc::system` if it is missing, too old or finds no network.
///
/// With `key_for`, the transport encrypts and authenticates all that it sends, and has no remote reads. A message that
/// was tampered with reaches no sink, nor does any after it from that peer, and `FrameSink::on_tampered` says why.
std::unique_ptr<UcxTransport> make_ucx_transport(int rank, int size, const InterfaceSelection& selection,
                                                 const ProofSource& proof_for, const KeySource& key_for = {});

/// How often, in this process, UCX has failed to make or take a connection for the limit on open files.
unsigned ucx_descriptor_shortages() noexcept;

}  // namespace tutti::detail
