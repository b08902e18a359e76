#include "device/set_devices.hpp"

#include <ranges>

#include "collectives/operations/checks.hpp"
#include "device/routes.hpp"

namespace tutti::detail::gpu {

namespace {

/// Whether the call is one that neither a library nor the pipeline can do. All members agree on that.
bool needs_host_copies(const Call& call) noexcept {
    const Family family = traits_of(call.kind).family;
    if (call.op == Op::adasum || family == Family::prefix || family == Family::rooted_ragged) return true;
    return call.more != nullptr && (call.more->sink != nullptr || call.more->combine != nullptr);
}

/// Whether all members can tell, without asking, that a call has more than one segment.
bool is_known_to_be_long(const Call& call, const CollectiveArguments& arguments, std::size_t members) noexcept {
    if (call.kind == Kind::alltoall_ragged_into) return false;
    if (traits_of(call.kind).family != Family::grouped)
        return arguments.count * arguments.element_size > segment_bytes / (arguments.in_blocks ? members : 1);
    std::size_t bytes = 0;
    for (const View& input : call.more->inputs) bytes += bytes_in(input);
    return bytes > segment_bytes / (call.kind == Kind::allgather_grouped ? members : 1);
}

}  // namespace

void SetDevices::take_over(const Submission& submission, std::unique_ptr<MultiStepOperation>& steps) {
    const Call& call = submission.call;
    DeviceCall* const on_device = submission.on_device;
    const KindTraits kind = traits_of(call.kind);
    const bool has_buffers = call.kind != Kind::connect && call.kind != Kind::launch_graph;
    if (has_buffers && !kind.takes_device_buffers) {
        if (on_device == nullptr) return;
        refuse("passed a device buffer, but {} takes only host buffers", kind.name);
    }
    if (on_device != nullptr && on_device->refusal) std::rethrow_exception(on_device->refusal);

    const bool is_short = membership.is_mixed() && has_buffers &&
                          !is_known_to_be_long(call, submission.arguments, membership.members.size());
    if (call.kind == Kind::connect) {
        steps = connecting_operation(*this, submission);
    } else if (!is_short && !needs_host_copies(call)) {
        steps = collective_operation(*this, submission, std::move(steps));
    } else if (on_device != nullptr) {
        steps = operation_on_host_copies(*this, submission);
    }
}

std::unique_ptr<MultiStepOperation> SetDevices::move_message(const MessageEnd& end, DeviceCall* on_device) {
    if (on_device != nullptr && on_device->refusal) std::rethrow_exception(on_device->refusal);
    return message_operation(*this, end, on_device);
}

Priority SetDevices::priority() const noexcept {
    if (!membership.has_high_priority) return Priority::normal;
    const CollectiveLibrary* const library = context.rank_device.device().library();
    return library == nullptr || library->allows_concurrent_launches() ? Priority::high : Priority::normal;
}

bool SetDevices::library_spans(std::span<const MemberPlacement> members, std::uint32_t types) const {
    return !membership.is_mixed() && (membership.topology.one_host || context.setup.library_crosses_hosts) &&
           share_a_library(members, std::views::iota(0, membership.size()), types);
}

template <class Visit>
void SetDevices::for_each_queue(bool of_collectives, bool with_messages, Visit visit) {
    const auto visit_if = [&](bool is_wanted, const std::shared_ptr<KernelQueue>& queue) {
        if (is_wanted && queue) visit(queue);
    };
    for (const LaneQueue& lane : lanes) visit_if(of_collectives, lane.queue);
    visit_if(of_collectives, of_host);
    visit_if(with_messages, of_messages);
    for (const auto& [peer, queue] : of_pair) visit_if(with_messages, queue);
}

bool SetDevices::is_connected() const noexcept {
    return has_connected || std::ranges::all_of(lanes, [](const LaneQueue& lane) { return lane.queue != nullptr; });
}

bool SetDevices::are_lanes_healthy() noexcept {
    return std::ranges::all_of(lanes, [](const LaneQueue& lane) { return !lane.queue || lane.queue->is_healthy(); });
}

std::vector<std::shared_ptr<KernelQueue>> SetDevices::formed_queues() {
    std::vector<std::shared_ptr<KernelQueue>> queues;
    for_each_queue(true, true, [&](const std::shared_ptr<KernelQueue>& queue) { queues.push_back(queue); });
    return queues;
}

// A kernel can end well, and its communicator fail afterwards, so all are asked whatever they are doing.
std::exception_ptr SetDevices::error() noexcept {
    std::exception_ptr found;
    for_each_queue(true, true, [&](const std::shared_ptr<KernelQueue>& queue) {
        if (!found) found = queue->error();
    });
    if (!found) return nullptr;
    if (!failed_since_) failed_since_ = RunClock::now();
    return RunClock::now() >= *failed_since_ + delay_before_reporting(found) ? found : nullptr;
}

void SetDevices::abort(bool of_collectives, bool with_messages) noexcept {
    for_each_queue(of_collectives, with_messages, [](const std::shared_ptr<KernelQueue>& queue) { queue->stop(); });
}

std::optional<SetBackend::Position> SetDevices::position_of(const MultiStepOperation* steps) const noexcept {
    const auto* const operation = dynamic_cast<const DeviceOperation*>(steps);
    if (operation == nullptr || !operation->turn) return std::nullopt;
    return Position{operation->turn->number(), priority() == Priority::high};
}

}  // namespace tutti::detail::gpu
