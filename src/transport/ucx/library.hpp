// UCX, loaded at first use so that a job on one host never pays for it.
#pragma once

#include <ucp/api/ucp.h>

#include <string_view>

namespace tutti::detail::ucx {

inline constexpr unsigned oldest_minor_version = 13;

/// The functions of UCX that tutti calls.
struct Library {
    unsigned minor_version;
    decltype(&ucs_status_string) status_string;
    decltype(&ucp_config_read) config_read;
    decltype(&ucp_config_modify) config_modify;
    decltype(&ucp_config_release) config_release;
    decltype(&ucp_init_version) init_version;
    decltype(&ucp_cleanup) cleanup;
    decltype(&ucp_mem_map) mem_map;
    decltype(&ucp_mem_unmap) mem_unmap;
    decltype(&ucp_worker_create) worker_create;
    decltype(&ucp_worker_destroy) worker_destroy;
    decltype(&ucp_worker_query) worker_query;
    decltype(&ucp_worker_release_address) worker_release_address;
    decltype(&ucp_worker_get_efd) worker_get_efd;
    decltype(&ucp_worker_set_am_recv_handler) worker_set_am_recv_handler;
    decltype(&ucp_worker_progress) worker_progress;
    decltype(&ucp_worker_arm) worker_arm;
    decltype(&ucp_worker_flush_nbx) worker_flush_nbx;
    decltype(&ucp_ep_create) ep_create;
    decltype(&ucp_ep_close_nbx) ep_close_nbx;
    decltype(&ucp_am_send_nbx) am_send_nbx;
    decltype(&ucp_am_recv_data_nbx) am_recv_data_nbx;
    decltype(&ucp_request_free) request_free;
};

/// Loads UCX for the rest of the process's life, or throws `Errc::system`. Unless the program had loaded UCX itself,
/// UCX is left with no signal handlers and no memory hooks, and its messages go to `log`.
const Library& library();

/// Unless `status` is `UCS_OK`, throws `Errc::system`: "cannot `action`: ", then what the status says.
void check(ucs_status_t status, std::string_view action);

/// Drops this thread's UCX messages from now on, or stops doing so. A user who sets UCX_LOG_LEVEL gets them anyway.
void set_muted(bool muted) noexcept;

/// Whether UCX has complained of the limit on open files since the last call.
bool take_descriptor_complaint() noexcept;

}  // namespace tutti::detail::ucx
