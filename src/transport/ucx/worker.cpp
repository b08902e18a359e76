#include "transport/ucx/worker.hpp"

#include "base/folder_names.hpp"
#include "base/signal_block.hpp"
#include "base/text.hpp"

#include <tutti/error.hpp>

#include <unistd.h>

#include <cstdlib>

namespace tutti::detail::ucx {
namespace {

/// Enough for tutti's envelope and UCX's own headers.
constexpr std::size_t header_room = 256;

const char* user_setting(std::string_view name) { return std::getenv(fmt::format("UCX_{}", name).c_str()); }

/// UCX's settings, as its defaults and the user's variables make them.
class Settings {
public:
    Settings() {
        ucp_config_t* config = nullptr;
        check(library().config_read(nullptr, nullptr, &config), "read the UCX_* variables");
        config_.reset(config);
    }

    const ucp_config_t* get() const { return config_.get(); }

    /// Sets UCX_`name`, unless the user has.
    void prefer(const std::string& name, const std::string& value) {
        if (user_setting(name) == nullptr) require(name, value);
    }

    void require(const std::string& name, const std::string& value) {
        // Before 1.17, a transport's keys go without its prefix.
        const bool bare = name.starts_with("TCP_") && library().minor_version < 17;
        const std::string key = bare ? name.substr(name.find('_') + 1) : name;
        check(library().config_modify(config_.get(), key.c_str(), value.c_str()),
              fmt::format("set UCX_{} to {}", name, quote(value)));
    }

private:
    std::unique_ptr<ucp_config_t, decltype(&ucp_config_release)> config_{nullptr, library().config_release};
};

std::string devices_for(const InterfaceSelection& selection) {
    if (const char* chosen = user_setting("NET_DEVICES")) return chosen;
    return selection.devices;
}

/// Whether the devices can include InfiniBand or RoCE. Their names have a port: "mlx5_0:1".
bool may_use_rdma(const InterfaceSelection& selection) {
    const std::string devices = devices_for(selection);
    if (selection.is_tcp_only || (devices != "all" && devices.find_first_of(":^") == std::string::npos)) return false;
    return !names_in_folder("/sys/class/infiniband").empty();
}

/// It is tutti that finds a silent peer.
void avoid_connection_time_out(Settings& settings) {
    if (aborts_on_unanswered_endpoints()) settings.prefer("UD_TIMEOUT", "100000000s");
}

Settings settings_for(const InterfaceSelection& selection, std::size_t max_payload) {
    Settings settings;
    settings.prefer("NET_DEVICES", selection.devices);
    // Shared memory cannot wake a peer in another network namespace, and frames are never in a GPU's memory.
    settings.prefer("TLS", "^sm,self,cuda,rocm");
    if (selection.is_tcp_only) settings.require("TLS", "tcp");
    // UCX would warn of each of those that this host lacks.
    if (user_setting("TLS") == nullptr || selection.is_tcp_only) settings.prefer("WARN_INVALID_CONFIG", "n");
    settings.prefer("RCACHE_ENABLE", "n");
    settings.prefer("TCP_CONN_NB", "y");
    if (const Ports ports = selection.ports; !ports.is_any())
        settings.prefer("TCP_PORT_RANGE", fmt::format("{}-{}", ports.first, ports.last));
    if (selection.prefers_ipv6) settings.prefer("TCP_AF_PRIO", "inet6,inet");

    // A message that fits a segment is written to the socket straight from the caller's buffer, and reaches the
    // receiver where it was read. The two sizes go together: UCX refuses to receive less than it sends.
    if (user_setting("TCP_TX_SEG_SIZE") == nullptr && user_setting("TCP_RX_SEG_SIZE") == nullptr) {
        const std::string segment = std::to_string(max_payload + header_room);
        settings.prefer("TCP_TX_SEG_SIZE", segment);
        settings.prefer("TCP_RX_SEG_SIZE", segment);
    }
    if (may_use_rdma(selection)) {
        // Frames lie in registered buffers. Left to itself, UCX counts on registering each, and copies them instead.
        settings.prefer("ZCOPY_THRESH", "4K");
        settings.prefer("RNDV_THRESH", "32K");
        avoid_connection_time_out(settings);
    } else {
        // Over TCP the other protocols save no copy, and a rendezvous adds a round trip.
        settings.prefer("RESOLVE_REMOTE_EP_ID", "n");  // the handshake that `Outbox` avoids
        settings.prefer("RNDV_THRESH", "inf");
        settings.prefer("ZCOPY_THRESH", "inf");
    }
    return settings;
}

Context start_context(const InterfaceSelection& selection, const Settings& settings, std::uint64_t feature) {
    ucp_params_t parameters{};
    parameters.field_mask = UCP_PARAM_FIELD_FEATURES;
    parameters.features = feature | UCP_FEATURE_WAKEUP;
    ucp_context_h context = nullptr;
    const SignalBlock block;
    const ucs_status_t status = library().init_version(1, oldest_minor_version, &parameters, settings.get(), &context);
    if (status != UCS_OK) {
        throw Error(Errc::system, fmt::format("cannot start UCX on the network devices {}: {}. `ucx_info -d` lists the "
                                              "devices that it can use",
                                              quote(devices_for(selection)), library().status_string(status)));
    }
    return {context, library().cleanup};
}

}  // namespace

// From 1.16 on, UCX chooses protocols by a model of its own, whatever the thresholds.
bool sends_frames_at_once(const InterfaceSelection& selection) {
    const bool has_thresholds = user_setting("RNDV_THRESH") != nullptr || user_setting("ZCOPY_THRESH") != nullptr;
    return library().minor_version < 16 && !has_thresholds && !may_use_rdma(selection);
}

bool aborts_on_unanswered_endpoints() { return library().minor_version < 14; }

bool answer_peers(ucp_worker_h worker, const Deadline& deadline, const std::function<void()>& progress) {
    bool is_flushed = false;
    const auto on_flushed = [](void* request, ucs_status_t /*status*/, void* flag) {
        *static_cast<bool*>(flag) = true;
        library().request_free(request);
    };
    const ucp_request_param_t parameters = completed_by(on_flushed, &is_flushed);
    if (!UCS_PTR_IS_PTR(library().worker_flush_nbx(worker, &parameters))) return true;
    while (!is_flushed && !deadline.has_passed()) progress();
    return is_flushed;
}

Context make_context(const InterfaceSelection& selection, std::size_t max_payload) {
    return start_context(selection, settings_for(selection, max_payload), UCP_FEATURE_AM);
}

Context make_reading_context(const InterfaceSelection& selection) {
    Settings settings;
    settings.prefer("NET_DEVICES", selection.devices);
    settings.require("TLS", "rc");
    settings.prefer("WARN_INVALID_CONFIG", "n");
    settings.prefer("RCACHE_ENABLE", "n");
    settings.require("ZCOPY_THRESH", "4K");
    // The only messages here are those that make connections.
    settings.require("IB_RX_QUEUE_LEN", "64");
    settings.require("IB_RX_BUFS_GROW", "128");
    settings.require("IB_TX_BUFS_GROW", "128");
    avoid_connection_time_out(settings);
    return start_context(selection, settings, UCP_FEATURE_RMA);
}

Worker make_worker(ucp_context_h context, const InterfaceSelection& selection) {
    ucp_worker_params_t parameters{};
    parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    const SignalBlock block;
    const ucs_status_t status = library().worker_create(context, &parameters, &worker);
    if (status == UCS_ERR_BUSY && !selection.ports.is_any()) throw PortTaken();
    if (status == UCS_ERR_IO_ERROR && ::access("/proc/net/route", R_OK) != 0)
        throw Error(Errc::system, "cannot reach other hosts: UCX needs /proc/net/route, which is hidden; mount /proc");
    check(status, "create a UCX worker");
    return {worker, library().worker_destroy};
}

std::string address_of(ucp_worker_h worker) {
    ucp_worker_attr_t attributes{};
    attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    check(library().worker_query(worker, &attributes), "get the UCX worker's address");
    const auto release = [worker](ucp_address_t* address) { library().worker_release_address(worker, address); };
    const std::unique_ptr<ucp_address_t, decltype(release)> address(attributes.address, release);
    return {reinterpret_cast<const char*>(address.get()), attributes.address_length};
}

int descriptor_of(ucp_worker_h worker) {
    int descriptor = -1;
    check(library().worker_get_efd(worker, &descriptor), "get UCX's event descriptor");
    return descriptor;
}

bool arm_worker(ucp_worker_h worker) {
    const ucs_status_t status = library().worker_arm(worker);
    if (status == UCS_ERR_BUSY) return false;
    check(status, "wait for UCX's events");
    return true;
}

ucs_status_t open_endpoint(ucp_worker_h worker, const char* address, ucp_err_handler_t on_error, ucp_ep_h& endpoint) {
    ucp_ep_params_t parameters{};
    parameters.field_mask =
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    parameters.address = reinterpret_cast<const ucp_address_t*>(address);
    parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    parameters.err_handler = on_error;
    ucp_ep_h opened = nullptr;
    const ucs_status_t status = library().ep_create(worker, &parameters, &opened);
    if (status == UCS_OK) endpoint = opened;
    return status;
}

bool close_by_force(ucp_ep_h endpoint, ucp_request_param_t parameters) {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
    const ucs_status_ptr_t request = library().ep_close_nbx(endpoint, &parameters);
    return UCS_PTR_IS_PTR(request);
}

}  // namespace tutti::detail::ucx

namespace tutti::detail {

InterfaceSelection with_ucx_variables(InterfaceSelection selection) {
    selection.devices = ucx::devices_for(selection);
    if (const char* families = ucx::user_setting("TCP_AF_PRIO"))
        selection.prefers_ipv6 = std::string_view(families).starts_with("inet6");
    return selection;
}

}  // namespace tutti::detail
