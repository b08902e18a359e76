// Frames between hosts, as UCX active messages: over InfiniBand or RoCE where present, otherwise over TCP.
#pragma once

#include "transport/transport.hpp"

#include <memory>
#include <string>
#include <vector>

namespace tutti::detail {

class UcxTransport : public Transport {
public:
    /// What other ranks need to reach this one. Bytes, not text.
    virtual std::string address() const = 0;

    /// Call it once, before the first `try_send` or `poll`. The address of a rank that is never reached may be empty.
    virtual void set_addresses(std::vector<std::string> by_rank) = 0;

    /// For a `pthread_atfork` child handler: lets go of the connections that the child inherited, so that they end with
    /// the parent. Afterwards the transport may only be destroyed, which then does nothing that the parent can notice.
    virtual void close_in_child() noexcept = 0;
};

/// Loads UCX at first use, and throws `Errc::system` if it is missing, too old or finds no network. `interface` names
/// the devices to use, as UCX_NET_DEVICES does, which overrides it; if both are empty, UCX chooses.
std::unique_ptr<UcxTransport> make_ucx_transport(int rank, int size, const std::string& interface);

}  // namespace tutti::detail
