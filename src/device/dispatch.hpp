#pragma once

#include <tutti/detail/call.hpp>

#include <algorithm>
#include <memory>

#include "device/device_operation.hpp"

namespace tutti::detail::gpu {

inline bool has_device_buffers(const Call& call) noexcept {
    if (call.input.on_device || call.output.on_device) return true;
    return call.more != nullptr && (std::ranges::any_of(call.more->inputs, &View::on_device) ||
                                    std::ranges::any_of(call.more->outputs, &View::on_device));
}

/// A set's side of the GPU back end.
class Dispatch {
public:
    Dispatch(DeviceContext& context, const Membership& membership) noexcept
        : context_(context), membership_(membership), cliques_(context) {}

    /// Takes over what `prepare` made of `call`. Returns null, and leaves that alone, if no member's GPU can play a
    /// part. Throws `BadArgument` or `Error`.
    std::unique_ptr<DeviceOperation> device_operation_for(const Call& call, const CollectiveArguments& arguments,
                                                          std::unique_ptr<Procedure>& procedure, int lane);

    Cliques& cliques() noexcept { return cliques_; }

private:
    void admit(DeviceOperation& operation, const View& buffer, bool is_used);

    DeviceContext& context_;
    const Membership& membership_;
    Cliques cliques_;
};

}  // namespace tutti::detail::gpu
