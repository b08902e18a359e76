// What UCX has chosen for a context or an endpoint. Release 1.13 tells that only in text.
#pragma once

#include "transport/ucx/library.hpp"

#include <string_view>

namespace tutti::detail::ucx {

struct Capabilities {
    /// Reads what `ucp_context_print_info` or `ucp_ep_print_info` has printed.
    static Capabilities from_text(std::string_view text) noexcept;
    static Capabilities of(ucp_context_h context);
    static Capabilities of(ucp_ep_h endpoint);

    bool has_tcp = false;
    bool has_rdma = false;
    bool has_reliable_connections = false;  ///< RDMA's RC, which can read a peer's memory.
    bool lacks_events = false;              ///< Some transport never makes the worker's descriptor readable.
    bool reads_by_device = false;           ///< Of an endpoint: UCX does not emulate a read with messages.
};

}  // namespace tutti::detail::ucx
