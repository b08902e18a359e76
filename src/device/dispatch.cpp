// Decides which of a set's calls become device operations, and of which sort.
#include "collectives/operations/checks.hpp"
#include "device/routes.hpp"

namespace tutti::detail::gpu {

namespace {

void add_buffer(DeviceOperation& operation, const View& buffer, bool is_used) {
    if (!buffer.on_device) return;
    if (is_used && buffer.count > 0) operation.context().check_memory(buffer.data);
    operation.come_after(static_cast<Stream*>(buffer.stream));
}

void add_buffers(DeviceOperation& operation, const Call& call, int rank) {
    const bool reads = reads_input(call, rank);
    const bool writes = writes_output(call, rank);
    add_buffer(operation, call.input, reads);
    if (call.output.data != call.input.data || call.output.stream != call.input.stream || !call.input.on_device)
        add_buffer(operation, call.output, writes);
    if (call.more == nullptr) return;
    for (const View& buffer : call.more->input_parts.value_or(std::span<const View>()))
        add_buffer(operation, buffer, reads);
    for (const View& buffer : call.more->output_parts.value_or(std::span<const View>()))
        add_buffer(operation, buffer, writes);
    for (const View& buffer : call.more->inputs) add_buffer(operation, buffer, true);
    if (call.more->outputs.data() == call.more->inputs.data()) return;
    for (const View& buffer : call.more->outputs) add_buffer(operation, buffer, true);
}

/// Whether the call is one that neither NCCL nor the pipeline can do. All members agree on that.
bool needs_host_copies(const Call& call) noexcept {
    const Family family = traits_of(call.kind).family;
    if (call.op == Op::adasum || family == Family::prefix || family == Family::rooted_ragged) return true;
    return call.more != nullptr && (call.more->sink != nullptr || call.more->combine != nullptr);
}

class Dispatch final : public SetBackend {
public:
    Dispatch(DeviceContext& context, const Membership& membership) noexcept
        : context_(context), membership_(membership), communicators_(context) {}

    void take_over(const Call& call, const CollectiveArguments& arguments, std::unique_ptr<MultiStepOperation>& steps,
                   int lane, bool may_launch_early) override {
        const KindTraits kind = traits_of(call.kind);
        if (!kind.takes_device_buffers && has_device_buffers(call))
            refuse("passed a device buffer, but {} takes only host buffers", kind.name);
        if (!kind.takes_device_buffers || (needs_host_copies(call) && !has_device_buffers(call))) return;

        auto operation = std::make_unique<DeviceOperation>(context_, communicators_, lane);
        add_buffers(*operation, call, membership_.rank);
        if (needs_host_copies(call)) {
            operation->assign(run_on_host_copies(*operation, call, membership_));
        } else {
            operation->launch_request.emplace(context_.launch_order(), context_.engine(), this);
            if (operation->has_device_buffers()) operation->launch_request->claim();
            operation->assign(run_collective(*operation, Work(call, membership_, arguments, std::move(steps)),
                                             membership_, may_launch_early));
        }
        steps = std::move(operation);
    }

    std::unique_ptr<MultiStepOperation> move_message(const MessageEnd& end, const View& buffer) override {
        auto operation = std::make_unique<DeviceOperation>(context_, communicators_, 0);
        add_buffer(*operation, buffer, true);
        operation->assign(run_message(*operation, end));
        return operation;
    }

    void abort(bool of_collectives, bool of_messages) noexcept override {
        communicators_.abort(of_collectives, of_messages);
    }

    std::optional<LaunchPosition> position_of(const MultiStepOperation* steps) const noexcept override {
        const auto* const operation = dynamic_cast<const DeviceOperation*>(steps);
        if (operation == nullptr || !operation->launch_request) return std::nullopt;
        return operation->launch_request->position();
    }

private:
    DeviceContext& context_;
    const Membership& membership_;
    Communicators communicators_;
};

}  // namespace

std::unique_ptr<Backend> Backend::make(Engine& engine, Setup setup) {
    return std::make_unique<DeviceContext>(engine, std::move(setup));
}

std::unique_ptr<SetBackend> DeviceContext::open_set(const Membership& membership) {
    return std::make_unique<Dispatch>(*this, membership);
}

}  // namespace tutti::detail::gpu
