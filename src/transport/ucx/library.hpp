// UCX, loaded at first use so that a job on one host never pays for it.
#pragma once

#include <ucp/api/ucp.h>

#include <string_view>

#include "base/symbol.hpp"

namespace tutti::detail::ucx {

inline constexpr unsigned oldest_minor_version = 13;

/// The functions of UCX that tutti calls.
struct Library {
    void* handle;
    unsigned minor_version;
    decltype(&ucs_status_string) status_string = Symbol{handle, "ucs_status_string"};
    decltype(&ucp_config_read) config_read = Symbol{handle, "ucp_config_read"};
    decltype(&ucp_config_modify) config_modify = Symbol{handle, "ucp_config_modify"};
    decltype(&ucp_config_release) config_release = Symbol{handle, "ucp_config_release"};
    decltype(&ucp_init_version) init_version = Symbol{handle, "ucp_init_version"};
    decltype(&ucp_cleanup) cleanup = Symbol{handle, "ucp_cleanup"};
    decltype(&ucp_mem_map) mem_map = Symbol{handle, "ucp_mem_map"};
    decltype(&ucp_mem_unmap) mem_unmap = Symbol{handle, "ucp_mem_unmap"};
    decltype(&ucp_worker_create) worker_create = Symbol{handle, "ucp_worker_create"};
    decltype(&ucp_worker_destroy) worker_destroy = Symbol{handle, "ucp_worker_destroy"};
    decltype(&ucp_worker_query) worker_query = Symbol{handle, "ucp_worker_query"};
    decltype(&ucp_worker_release_address) worker_release_address = Symbol{handle, "ucp_worker_release_address"};
    decltype(&ucp_worker_get_efd) worker_get_efd = Symbol{handle, "ucp_worker_get_efd"};
    decltype(&ucp_worker_set_am_recv_handler) worker_set_am_recv_handler =
        Symbol{handle, "ucp_worker_set_am_recv_handler"};
    decltype(&ucp_worker_progress) worker_progress = Symbol{handle, "ucp_worker_progress"};
    decltype(&ucp_worker_arm) worker_arm = Symbol{handle, "ucp_worker_arm"};
    decltype(&ucp_worker_flush_nbx) worker_flush_nbx = Symbol{handle, "ucp_worker_flush_nbx"};
    decltype(&ucp_ep_create) ep_create = Symbol{handle, "ucp_ep_create"};
    decltype(&ucp_ep_close_nbx) ep_close_nbx = Symbol{handle, "ucp_ep_close_nbx"};
    decltype(&ucp_am_send_nbx) am_send_nbx = Symbol{handle, "ucp_am_send_nbx"};
    decltype(&ucp_am_recv_data_nbx) am_recv_data_nbx = Symbol{handle, "ucp_am_recv_data_nbx"};
    decltype(&ucp_request_free) request_free = Symbol{handle, "ucp_request_free"};
    decltype(&ucp_rkey_pack) rkey_pack = Symbol{handle, "ucp_rkey_pack"};
    decltype(&ucp_rkey_buffer_release) rkey_buffer_release = Symbol{handle, "ucp_rkey_buffer_release"};
    decltype(&ucp_ep_rkey_unpack) ep_rkey_unpack = Symbol{handle, "ucp_ep_rkey_unpack"};
    decltype(&ucp_rkey_destroy) rkey_destroy = Symbol{handle, "ucp_rkey_destroy"};
    decltype(&ucp_get_nbx) get_nbx = Symbol{handle, "ucp_get_nbx"};
    decltype(&ucp_context_print_info) context_print_info = Symbol{handle, "ucp_context_print_info"};
    decltype(&ucp_ep_print_info) ep_print_info = Symbol{handle, "ucp_ep_print_info"};
};

/// Loads UCX for the rest of the process's life, or throws `Errc::system`. Unless the program had loaded UCX itself,
/// UCX is left with no signal handlers and no memory hooks, and its messages go to `log`.
const Library& load_library();

/// Follows a `load_library` that succeeded.
const Library& library() noexcept;

/// Unless `status` is `UCS_OK`, throws `Errc::system`: "cannot `action`: ", then what the status says.
void check(ucs_status_t status, std::string_view action);

/// How often UCX has failed to allocate memory on this thread. It only logs that, and tries and logs again at each
/// turn. The count includes the calls of UCX's other users, so compare it before and after a call.
unsigned memory_shortages() noexcept;

/// Drops this thread's UCX messages while it lives. A user who sets UCX_LOG_LEVEL gets them anyway.
class Muted {
public:
    Muted() noexcept;
    Muted(const Muted&) = delete;
    ~Muted();

private:
    bool was_muted_;
};

/// Request parameters that have `callback` called with `argument` at the end of a request.
inline ucp_request_param_t completed_by(ucp_send_nbx_callback_t callback, void* argument) noexcept {
    ucp_request_param_t parameters{};
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    parameters.cb.send = callback;
    parameters.user_data = argument;
    return parameters;
}

}  // namespace tutti::detail::ucx
