#include "device/dispatch.hpp"

#include "collectives/operations/checks.hpp"
#include "device/collective.hpp"
#include "device/host_copies.hpp"
#include "device/message.hpp"

namespace tutti::detail::gpu {

void Dispatch::admit(Errand& errand, const View& buffer, bool is_used) {
    if (!buffer.on_device) return;
    if (is_used && buffer.count > 0) station_.admit(buffer.data);
    errand.come_after(static_cast<Stream*>(buffer.stream));
}

std::unique_ptr<Errand> Dispatch::errand_for(const Call& call, const Pass& pass, std::unique_ptr<Procedure>& procedure,
                                             int lane) {
    if (call.kind == Kind::barrier || call.kind >= Kind::broadcast_value) return nullptr;
    const bool needs_host_copies = call.op == Op::adasum || (call.more != nullptr && call.more->sink != nullptr);
    if (needs_host_copies && !has_device_buffers(call)) return nullptr;

    auto errand = std::make_unique<Errand>(station_, cliques_, lane);
    const bool is_root = call.root == membership_.rank;
    admit(*errand, call.input, is_root || call.kind != Kind::scatter);
    if (call.output.data != call.input.data || call.output.stream != call.input.stream || !call.input.on_device)
        admit(*errand, call.output, is_root || (call.kind != Kind::reduce && call.kind != Kind::gather));
    if (call.more != nullptr) {
        for (const View& buffer : call.more->inputs) admit(*errand, buffer, true);
        if (call.more->outputs.data() != call.more->inputs.data()) {
            for (const View& buffer : call.more->outputs) admit(*errand, buffer, true);
        }
    }

    if (call.kind == Kind::send || call.kind == Kind::receive) {
        errand->assign(carry_message(*errand, {pass.output.data, pass.count * pass.element_size, call.tag}));
    } else if (needs_host_copies) {
        procedure.reset();
        errand->assign(carry_on_host_copies(*errand, call, membership_));
    } else {
        errand->ticket.emplace(station_.turns(), station_.engine(), this);
        if (errand->has_device_buffers()) errand->ticket->claim();
        errand->assign(carry_collective(*errand, Work(call, membership_, pass, std::move(procedure)), membership_));
    }
    return errand;
}

}  // namespace tutti::detail::gpu
