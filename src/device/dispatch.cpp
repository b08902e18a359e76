#include "device/dispatch.hpp"

#include "collectives/operations/checks.hpp"
#include "device/collective.hpp"
#include "device/host_copies.hpp"
#include "device/message.hpp"

namespace tutti::detail::gpu {

void Dispatch::admit(DeviceOperation& operation, const View& buffer, bool is_used) {
    if (!buffer.on_device) return;
    if (is_used && buffer.count > 0) context_.admit(buffer.data);
    operation.come_after(static_cast<Stream*>(buffer.stream));
}

std::unique_ptr<DeviceOperation> Dispatch::device_operation_for(const Call& call, const CollectiveArguments& arguments,
                                                                std::unique_ptr<Procedure>& procedure, int lane) {
    if (call.kind == Kind::barrier || call.kind >= Kind::broadcast_value) return nullptr;
    const bool needs_host_copies = call.op == Op::adasum || (call.more != nullptr && call.more->sink != nullptr);
    if (needs_host_copies && !has_device_buffers(call)) return nullptr;

    auto operation = std::make_unique<DeviceOperation>(context_, cliques_, lane);
    const bool is_root = call.root == membership_.rank;
    admit(*operation, call.input, is_root || call.kind != Kind::scatter);
    if (call.output.data != call.input.data || call.output.stream != call.input.stream || !call.input.on_device)
        admit(*operation, call.output, is_root || (call.kind != Kind::reduce && call.kind != Kind::gather));
    if (call.more != nullptr) {
        for (const View& buffer : call.more->inputs) admit(*operation, buffer, true);
        if (call.more->outputs.data() != call.more->inputs.data()) {
            for (const View& buffer : call.more->outputs) admit(*operation, buffer, true);
        }
    }

    if (call.kind == Kind::send || call.kind == Kind::receive) {
        operation->assign(
            carry_message(*operation, {arguments.output.data, arguments.count * arguments.element_size, call.tag}));
    } else if (needs_host_copies) {
        procedure.reset();
        operation->assign(carry_on_host_copies(*operation, call, membership_));
    } else {
        operation->ticket.emplace(context_.turns(), context_.engine(), this);
        if (operation->has_device_buffers()) operation->ticket->claim();
        operation->assign(
            carry_collective(*operation, Work(call, membership_, arguments, std::move(procedure)), membership_));
    }
    return operation;
}

}  // namespace tutti::detail::gpu
