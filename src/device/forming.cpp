// How members find out about each other's devices, and make communicators.
#include <algorithm>
#include <map>

#include "collectives/operations/checks.hpp"
#include "device/routes.hpp"

namespace tutti::detail::gpu {

namespace {

constexpr unsigned forming_subtag = 15;

/// What each member tells the others before the library is asked, whose own complaints are terse or never come.
struct MemberInfo {
    std::array<char, 32> version{};
    std::size_t device = 0;    ///< A hash. Zero if it may be shared.
    std::size_t id_bytes = 0;  ///< The first member's counts.
    std::int64_t machine = 0;
};

/// What the tasks of `form` give back.
struct Forming {
    MemberInfo own;
    std::string id;
    std::shared_ptr<KernelQueue> queue;
};

void describe_member(Forming& forming, CollectiveLibrary& library, bool is_first) {
    library.version().copy(forming.own.version.data(), forming.own.version.size() - 1);
    if (const std::string identity = library.device_identity(); !identity.empty())
        forming.own.device = std::hash<std::string>()(identity) | 1;
    if (is_first) forming.id = library.make_id();
    forming.own.id_bytes = forming.id.size();
}

void check_members(std::span<const MemberInfo> all, std::span<const int> members, std::string_view library) {
    std::map<std::pair<std::int64_t, std::size_t>, int> users;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
        const MemberInfo& one = all[rank];
        if (one.version != all[0].version) {
            throw Error(Errc::mismatch,
                        fmt::format("finds {} {} on rank {} but {} on rank {}; all must load the same", library,
                                    all[0].version.data(), members[0], one.version.data(), members[rank]),
                        {members[rank]});
        }
        const auto [user, is_new] = users.try_emplace({one.machine, one.device}, members[rank]);
        if (one.device == 0 || is_new) continue;
        throw Error(Errc::invalid_argument,
                    fmt::format("finds that ranks {} and {} have the same GPU, which {} refuses; start no more ranks "
                                "on a host than it has GPUs, and call select_device before allocating",
                                user->second, members[rank], library),
                    {user->second, members[rank]});
    }
}

/// A library connects at the first use of each algorithm, which takes device memory and waits for the peers.
Coroutine warm_up(DeviceOperation& operation, KernelQueue& queue) {
    using enum Launch::Verb;
    std::byte* const scratch = operation.staging().areas.front().scratch;
    const std::array<Launch, 3> launches{{{allreduce, scratch, scratch, 1, 0, ElementType::float32},
                                          {allreduce, scratch, scratch, segment_bytes / 4, 0, ElementType::float32},
                                          {broadcast, scratch, scratch, 1}}};
    // Loading tutti's own kernel may wait for all that the device runs, so that is done now too.
    std::vector<Launch> group(1, {scale, scratch, scratch, 1, 0, ElementType::float32});
    for (const Launch& launch : launches) {
        group.push_back(launch);
        const Coroutine launching = operation.launch(queue, {.launches = std::exchange(group, {})});
        co_await launching;
    }
    co_await operation.await_kernel(operation.last_kernel());
}

class Connecting final : public DeviceOperation {
public:
    Connecting(SetDevices& set, const Submission& submission)
        : DeviceOperation(set, submission.on_device, submission.lane), with_messages_(submission.call.input.count > 0) {
        if (has_device_buffers()) take_turn(set.priority());
    }

private:
    Coroutine body() override {
        co_await learn_placements();
        if (turn) {
            co_await form_all();
            set().has_connected = true;
            turn->release();
        }
        co_await run_on_lane(barrier_arguments());
    }

    Coroutine form_all() {
        const Membership& members = set().membership;
        co_await allocate_staging();
        if (!set().library_spans(placements(), 0)) {
            if (GpuHosts::of(placements(), members, 0).include_this_host) co_await form_host(*this);
            co_return;
        }
        for (SetDevices::LaneQueue& lane : set().lanes) co_await form_lane(*this, lane);
        if (with_messages_) co_await form(*this, set().of_messages, members, Priority::highest, forming_subtag);
    }

    bool with_messages_;
};

}  // namespace

Coroutine form(DeviceOperation& operation, std::shared_ptr<KernelQueue>& queue, const Membership& among,
               Priority priority, unsigned subtag) {
    if (queue) co_return;
    Device& device = operation.device();
    CollectiveLibrary& library = *device.library();
    const int rank = among.rank;
    const auto forming = std::make_shared<Forming>();
    forming->own.machine = operation.context().setup.machine;

    const Coroutine describing =
        operation.in_background([forming, &library, rank] { describe_member(*forming, library, rank == 0); });
    co_await describing;
    std::vector<MemberInfo> all(among.members.size(), forming->own);
    const CollectiveArguments gathering =
        block_arguments(Collective::allgather, {&all[rank], all.data(), sizeof(MemberInfo)}, {.each = 1}, among);
    co_await operation.run_off_lane(among, gathering, subtag);
    check_members(all, among.members, library.name());
    forming->id.resize(all.front().id_bytes);
    const CollectiveArguments spreading =
        whole_arguments(Collective::broadcast, {nullptr, forming->id.data()}, forming->id.size());
    co_await operation.run_off_lane(among, spreading, subtag);

    // If a member fails now, this may never return. So nothing waits for its thread, and it owns all that it uses.
    const BackgroundTask connecting(
        Jobs(), [forming, &device, &library, size = among.size(), rank, priority, jobs = operation.context().jobs] {
            forming->queue = jobs.destroying_in_pool(
                std::make_unique<KernelQueue>(device, library.connect(forming->id, size, rank), priority, jobs));
        });
    co_await operation.until([&] { return connecting.is_done(); });
    queue = std::move(forming->queue);
}

Coroutine form_lane(DeviceOperation& operation, SetDevices::LaneQueue& lane) {
    if (lane.queue) co_return;
    co_await operation.allocate_staging();
    co_await form(operation, lane.queue, operation.set().membership, operation.set().priority(), forming_subtag);
    co_await warm_up(operation, *lane.queue);
    lane.confirmed = operation.last_kernel().number;
}

Coroutine form_host(DeviceOperation& operation) {
    SetDevices& set = operation.set();
    if (set.of_host) co_return;
    const Membership& members = set.membership;
    const Membership local = subgroup(members, members.groups()[members.hosts[members.rank]]);
    co_await form(operation, set.of_host, local, set.priority(), forming_subtag);
    co_await warm_up(operation, *set.of_host);
}

std::unique_ptr<DeviceOperation> connecting_operation(SetDevices& set, const Submission& submission) {
    return std::make_unique<Connecting>(set, submission);
}

}  // namespace tutti::detail::gpu
