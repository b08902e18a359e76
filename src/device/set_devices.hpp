#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/run_clock.hpp"
#include "device/device_context.hpp"
#include "device/kernel_queue.hpp"
#include "device/placement.hpp"

namespace tutti::detail::gpu {

struct MessageBatch;

/// One member's communicators in a set, and the choice of an operation for each call. A communicator is null until it
/// is formed.
class SetDevices final : public SetBackend {
public:
    /// A communicator of the whole set, with what the members have yet to confirm of its kernels.
    struct LaneQueue {
        std::shared_ptr<KernelQueue> queue;
        std::uint64_t confirmed = 0;
        std::deque<std::uint64_t> digests;  ///< Of the calls whose kernels come after those.
    };

    SetDevices(DeviceContext& rank_context, const Membership& members)
        : context(rank_context), membership(members), lanes(members.lanes) {}
    SetDevices(const SetDevices&) = delete;
    ~SetDevices() override { abort(true, true); }

    void take_over(const Submission& submission, std::unique_ptr<MultiStepOperation>& steps) override;
    std::unique_ptr<MultiStepOperation> move_message(const MessageEnd& end, DeviceCall* on_device) override;
    std::exception_ptr error() noexcept override;
    void abort(bool of_collectives, bool with_messages) noexcept override;
    std::optional<Position> position_of(const MultiStepOperation* steps) const noexcept override;

    /// For a rank that has passed a device buffer. A library that orders all launches has only one priority.
    Priority priority() const noexcept;

    /// Whether one communicator of all members can reduce `types`, given their placements.
    bool library_spans(std::span<const MemberPlacement> members, std::uint32_t types) const;

    /// Whether collectives will form no more communicators.
    bool is_connected() const noexcept;

    bool are_lanes_healthy() noexcept;
    std::vector<std::shared_ptr<KernelQueue>> formed_queues();

    DeviceContext& context;
    const Membership& membership;

    /// If all members have devices, their first call exchanges these, and has the turn until it is through.
    std::vector<MemberPlacement> placements;

    bool has_connected = false;  ///< A `connect` has formed all that it can.
    std::vector<LaneQueue> lanes;
    std::shared_ptr<KernelQueue> of_host;
    std::shared_ptr<KernelQueue> of_messages;             ///< Among all members.
    std::map<int, std::shared_ptr<KernelQueue>> of_pair;  ///< By the peer's world rank.
    std::map<int, std::shared_ptr<MessageBatch>> open_batches;

private:
    template <class Visit>
    void for_each_queue(bool of_collectives, bool with_messages, Visit visit);

    std::optional<RunClock::time_point> failed_since_;
};

}  // namespace tutti::detail::gpu
