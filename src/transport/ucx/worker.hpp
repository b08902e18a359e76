// A UCX context and its one worker, set up for frames.
#pragma once

#include "transport/ucx/library.hpp"
#include "transport/ucx/ucx_transport.hpp"

#include <cstddef>
#include <exception>
#include <memory>
#include <string>

namespace tutti::detail::ucx {

using Context = std::unique_ptr<ucp_context, decltype(&ucp_cleanup)>;
using Worker = std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)>;

/// A context in which a frame of `max_payload` bytes crosses TCP in one piece. The user's UCX_* variables win over each
/// of its settings.
Context make_context(const InterfaceSelection& selection, std::size_t max_payload);

/// Whether, in the context that `make_context` makes, an idle connection is sure to take a small message at once.
bool sends_frames_at_once(const InterfaceSelection& selection);

struct PortTaken : std::exception {};

/// A worker that any thread may use, one at a time. `selection` allows any port or just one: UCX 1.13 goes round a full
/// range for ever. Throws `PortTaken`.
Worker make_worker(ucp_context_h context, const InterfaceSelection& selection);

std::string address_of(ucp_worker_h worker);

}  // namespace tutti::detail::ucx
