#include "device/routes.hpp"

#include <algorithm>
#include <map>

#include "collectives/operations/checks.hpp"

namespace tutti::detail::gpu {

namespace {

/// What each member tells the others before NCCL is asked, whose own complaints are terse or never come.
struct MemberInfo {
    Communicator::Id id{};  ///< The first member's counts.
    std::array<char, 16> version{};
    std::size_t device = 0;  ///< A hash. Zero if it may be shared.
    int machine = 0;
    int index = 0;
};

MemberInfo describe_member(Device& device, int machine, bool is_first) {
    MemberInfo info{.machine = machine, .index = device.index()};
    device.library_version().copy(info.version.data(), info.version.size() - 1);
    if (const std::string identity = device.identity(); !identity.empty())
        info.device = std::hash<std::string>()(identity) | 1;
    if (is_first) info.id = device.make_id();
    return info;
}

void check_members(std::span<const MemberInfo> all, std::span<const int> members) {
    std::map<std::pair<int, std::size_t>, int> users;
    for (std::size_t rank = 0; rank < all.size(); ++rank) {
        const MemberInfo& one = all[rank];
        if (one.version != all[0].version) {
            throw Error(Errc::mismatch,
                        fmt::format("finds NCCL {} on rank {} but {} on rank {}; all must load the same",
                                    all[0].version.data(), members[0], one.version.data(), members[rank]),
                        {members[rank]});
        }
        const auto [user, is_new] = users.try_emplace({one.machine, one.device}, members[rank]);
        if (one.device == 0 || is_new) continue;
        throw Error(Errc::invalid_argument,
                    fmt::format("finds that ranks {} and {} have the same GPU, which NCCL refuses; start no more ranks "
                                "on a host than it has GPUs, and call cuda::select_device before allocating",
                                user->second, members[rank]),
                    {user->second, members[rank]});
    }
}

}  // namespace

Coroutine form(DeviceOperation& operation, LazyCommunicator& communicator, const Membership& among, unsigned subtag) {
    if (communicator.is_formed()) co_return;
    DeviceContext& context = operation.context();
    Device& device = operation.device();
    const int rank = among.rank;

    BackgroundTask<MemberInfo> describing(context.tasks(),
                                          [&device, machine = context.setup().machine, rank](const auto&) {
                                              return describe_member(device, machine, rank == 0);
                                          });
    co_await operation.until([&] { return context.has_staging_memory() && describing.is_done(); });
    std::vector<MemberInfo> all(among.members.size());
    all[rank] = describing.take();
    const CollectiveArguments gathering =
        block_arguments(Collective::allgather, {&all[rank], all.data(), sizeof(MemberInfo)}, {.each = 1}, among);
    co_await operation.run_off_lane(among, gathering, subtag);
    check_members(all, among.members);

    BackgroundTask<std::unique_ptr<Communicator>> connecting(
        context.tasks(), [&device, id = all[0].id, size = among.size(), rank](const std::atomic<bool>& is_dropped) {
            return device.connect(id, size, rank, is_dropped);
        });
    co_await operation.until([&] { return connecting.is_done(); });
    communicator.stream = device.make_stream();
    communicator.handle = connecting.take();
}

}  // namespace tutti::detail::gpu
