// UCX's contexts, workers and endpoints, set up as tutti needs them.
#pragma once

#include "base/deadline.hpp"
#include "transport/ucx/library.hpp"
#include "transport/ucx/ucx_transport.hpp"

#include <cstddef>
#include <exception>
#include <memory>
#include <string>

namespace tutti::detail::ucx {

using Context = std::unique_ptr<ucp_context, decltype(&ucp_cleanup)>;
using Worker = std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)>;

/// Whether UCX aborts the process if an RDMA endpoint is closed, or times out, before its peer has answered at all.
bool aborts_on_unanswered_endpoints();

/// That UCX also aborts if a worker is destroyed before it has answered the peers that connect. This calls `progress`
/// until it has. If `deadline` comes first it returns false, and the worker must never be touched again.
bool answer_peers(ucp_worker_h worker, const Deadline& deadline, const std::function<void()>& progress);

/// A context in which a frame of `max_payload` bytes crosses TCP in one piece. The user's UCX_* variables win over each
/// of its settings.
Context make_context(const InterfaceSelection& selection, std::size_t max_payload);

/// A context for remote reads, on the RDMA ports of `selection` alone.
Context make_reading_context(const InterfaceSelection& selection);

/// Whether, in the context that `make_context` makes, an idle connection is sure to take a small message at once.
bool sends_frames_at_once(const InterfaceSelection& selection);

struct PortTaken : std::exception {};

/// A worker that any thread may use, one at a time. `selection` allows any port or just one: UCX 1.13 goes round a full
/// range for ever. Throws `PortTaken`.
Worker make_worker(ucp_context_h context, const InterfaceSelection& selection);

std::string address_of(ucp_worker_h worker);
int descriptor_of(ucp_worker_h worker);

/// Has the worker's descriptor announce the next event. Returns false if the worker must be advanced first.
bool arm_worker(ucp_worker_h worker);

/// Sets `endpoint` only if it succeeds. A failure of the peer goes to `on_error`.
ucs_status_t open_endpoint(ucp_worker_h worker, const char* address, ucp_err_handler_t on_error, ucp_ep_h& endpoint);

/// Closes without the peer's help. Returns true if that is a request, which ends as `parameters` say.
bool close_by_force(ucp_ep_h endpoint, ucp_request_param_t parameters);

}  // namespace tutti::detail::ucx
