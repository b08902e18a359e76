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

/// Points a view that is on the device at a new copy on the host.
void substitute(std::vector<HostCopy>& copies, View& view, bool is_written) {
    if (!std::exchange(view.on_device, false)) return;
    HostCopy& copy =
        copies.emplace_back(HostCopy{decltype(HostCopy::memory)(new std::byte[bytes_in(view)]), bytes_in(view)});
    auto* const original = static_cast<std::byte*>(const_cast<void*>(std::exchange(view.data, copy.memory.get())));
    if (is_written) {
        copy.target = original;
    } else {
        copy.source = original;
    }
}

/// The same for an input and an output of one size, which share a copy if both are on the device.
void substitute_pair(std::vector<HostCopy>& copies, View& in, View& out) {
    const bool shares = in.on_device && out.on_device;
    substitute(copies, in, false);
    if (!shares) return substitute(copies, out, true);
    out.on_device = false;
    copies.back().target = static_cast<std::byte*>(const_cast<void*>(std::exchange(out.data, in.data)));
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
    const std::span<const View> given_parts = more.input_parts.value_or(std::span<const View>());
    std::vector<View> parts(given_parts.begin(), given_parts.end());
    if (more.input_parts) more.input_parts = parts;
    hosted.more = &more;

    std::vector<HostCopy> copies;
    const bool writes = writes_output(call, membership.rank);
    if (writes && !is_in_blocks(traits_of(call.kind).collective)) {
        substitute_pair(copies, hosted.input, hosted.output);
    } else {
        if (reads_input(call, membership.rank) && !more.input_parts) substitute(copies, hosted.input, false);
        if (writes) substitute(copies, hosted.output, true);
    }
    for (View& part : parts) substitute(copies, part, false);
    for (std::size_t index = 0; index < inputs.size(); ++index) substitute_pair(copies, inputs[index], outputs[index]);
    CollectiveArguments unused;
    std::unique_ptr<MultiStepOperation> steps =
        prepare(hosted, membership, operation.context().engine().pool(), unused);
    return run_on_copies(operation, std::move(copies), std::move(steps));
}

}  // namespace tutti::detail::gpu
