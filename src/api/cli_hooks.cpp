#include "api/cli_hooks.hpp"

#include "actors/runtime/process.hpp"
#include "actors/runtime/set_handle.hpp"
#include "base/control_groups.hpp"
#include "bootstrap/joining/peer_info.hpp"
#include "transport/ucx/library.hpp"

namespace tutti::cli_hooks {

using detail::Access;
using detail::SetHandle;

const detail::Topology& topology_of(const ProcessSet& set) noexcept {
    return Access::handle_of(set).membership().topology;
}

detail::SetShape shape_of(const ProcessSet& set) {
    const SetHandle& handle = Access::handle_of(set);
    return detail::shape_of(handle.membership(), handle.process().settings());
}

Situation situation_of(const ProcessSet& set) {
    const detail::Joined& joined = Access::handle_of(set).process().joined();
    detail::PeerInfo info = detail::PeerInfo::of_this_rank({}, {}, {}, {});
    Situation situation{std::to_string(joined.location.machine),
                        std::to_string(joined.location.network),
                        std::move(info.cpus),
                        joined.ranks[joined.rank].oversubscribed,
                        detail::cpu_quota(),
                        joined.rail_devices,
                        joined.encryption_reason};
#ifdef __OPTIMIZE__
    situation.is_optimised = true;
#endif
    return situation;
}

std::string ucx_version() { return "1." + std::to_string(detail::ucx::load_library().minor_version); }

ProcessSet duplicate_using(const ProcessSet& set, std::string_view algorithm) {
    SetHandle& handle = Access::handle_of(set);
    return Access::make<ProcessSet>(handle.subset(handle.membership().members, {}, algorithm));
}

}  // namespace tutti::cli_hooks
