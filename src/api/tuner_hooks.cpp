#include "api/tuner_hooks.hpp"

#include "actors/process.hpp"

namespace tutti::detail {

const Topology& topology_of(const ProcessSet& set) noexcept { return Access::handle_of(set).membership().topology; }

SetShape shape_of(const ProcessSet& set) {
    const SetHandle& handle = Access::handle_of(set);
    return shape_of(handle.membership(), handle.process().settings());
}

ProcessSet duplicate_using(const ProcessSet& set, std::string_view algorithm) {
    SetHandle& handle = Access::handle_of(set);
    return Access::make<ProcessSet>(handle.subset(handle.membership().members, {}, algorithm));
}

}  // namespace tutti::detail
