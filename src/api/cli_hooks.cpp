#include "api/cli_hooks.hpp"

#include "actors/process.hpp"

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

ProcessSet duplicate_using(const ProcessSet& set, std::string_view algorithm) {
    SetHandle& handle = Access::handle_of(set);
    return Access::make<ProcessSet>(handle.subset(handle.membership().members, {}, algorithm));
}

}  // namespace tutti::cli_hooks
