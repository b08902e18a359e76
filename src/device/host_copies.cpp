#include "device/routes.hpp"

#include <memory>
#include <vector>

#include "collectives/operations/prepare.hpp"

namespace tutti::detail::gpu {

namespace {

struct HostCopy {
    std::unique_ptr<std::byte[]> memory;  // NOLINT(modernize-avoid-c-arrays): a vector would clear it first
    std::size_t bytes;
    const std::byte* source = nullptr;
    std::byte* target = nullptr;
};

/// Points the views at host memory. A pair that is all on the device shares one copy.
void substitute(std::vector<HostCopy>& copies, View& in, View& out) {
    const auto move_to_copy = [&](View& view, bool is_new) {
        if (is_new) copies.push_back({decltype(HostCopy::memory)(new std::byte[bytes_in(view)]), bytes_in(view)});
        view.on_device = false;
        return static_cast<std::byte*>(const_cast<void*>(std::exchange(view.data, copies.back().memory.get())));
    };
    const bool has_source = in.on_device;
    if (has_source) {
        const std::byte* const source = move_to_copy(in, true);
        copies.back().source = source;
    }
    if (out.on_device) {
        std::byte* const target = move_to_copy(out, !has_source);
        copies.back().target = target;
    }
}

Coroutine run_on_copies(DeviceOperation& operation, std::vector<HostCopy> copies,
                        std::unique_ptr<MultiStepOperation> steps) {
    co_await operation.reach_lane();
    co_await operation.await_buffers();
    for (const HostCopy& copy : copies) {
        if (copy.source != nullptr) co_await operation.download(copy.memory.get(), copy.source, copy.bytes);
    }
    co_await operation.run_on_lane(*steps);
    for (const HostCopy& copy : copies) {
        if (copy.target != nullptr) co_await operation.upload(copy.target, copy.memory.get(), copy.bytes);
    }
}

}  // namespace

Coroutine run_on_host_copies(DeviceOperation& operation, const Call& call, const Membership& membership) {
    Call hosted = call;
    Call::More more = call.more != nullptr ? *call.more : Call::More{};
    std::vector<View> inputs(more.inputs.begin(), more.inputs.end());
    std::vector<View> outputs(more.outputs.begin(), more.outputs.end());
    more.inputs = inputs;
    more.outputs = outputs;
    hosted.more = &more;

    std::vector<HostCopy> copies;
    substitute(copies, hosted.input, hosted.output);
    for (std::size_t index = 0; index < inputs.size(); ++index) substitute(copies, inputs[index], outputs[index]);
    CollectiveArguments unused;
    std::unique_ptr<MultiStepOperation> steps =
        prepare(hosted, membership, operation.context().engine().pool(), unused);
    return run_on_copies(operation, std::move(copies), std::move(steps));
}

}  // namespace tutti::detail::gpu
