#include "group.hpp"

#include "launch.hpp"

namespace tutti::gpu_double {
namespace {

// Both are trivial, so that NCCL can still be called from the destructors of statics.
thread_local int group_depth = 0;
thread_local Group* open_group = nullptr;

struct GroupWatch {
    ~GroupWatch() {
        if (group_depth > 0) fault("a thread ends inside a group: ncclGroupEnd is missing");
    }
};

void check_mixture(const Group& group) {
    if (!group.operations.empty() && !(group.pending.empty() && group.aborted.empty() && group.destroyed.empty())) {
        fault("a group mixes communication with starting or ending a communicator");
    }
    std::set<bool> modes;
    for (const Operation& operation : group.operations) modes.insert(operation.communicator->blocking);
    for (const CommunicatorPointer& communicator : group.pending) modes.insert(communicator->blocking);
    if (modes.size() > 1) fault("a group mixes blocking and non-blocking communicators");
}

ncclResult_t carry_out(Lock& lock) {
    const std::unique_ptr<Group> group(std::exchange(open_group, nullptr));
    if (group == nullptr) return ncclSuccess;
    check_mixture(*group);
    for (const auto& communicator : group->aborted) {
        stop(*communicator);
        dismantle(lock, *communicator);
    }
    for (const auto& communicator : group->destroyed) dismantle(lock, *communicator);

    ncclResult_t result = group->error;
    for (const auto& communicator : group->pending) {
        const ncclResult_t own = communicator->blocking ? finish_pending(lock, *communicator) : ncclInProgress;
        if (result == ncclSuccess) result = own;
    }
    return result != ncclSuccess || group->operations.empty() ? result : launch(lock, group->operations);
}

}  // namespace

Group& current_group() {
    if (open_group == nullptr) open_group = new Group();
    return *open_group;
}

ncclResult_t submit(Lock& lock, ncclResult_t result) {
    if (result != ncclSuccess) current_group().error = result;
    return in_group() ? result : carry_out(lock);
}

bool in_group() { return group_depth > 0; }

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

ncclResult_t ncclGroupStart() {
    thread_local const GroupWatch watch;
    ++group_depth;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
    if (group_depth == 0) fault("ncclGroupEnd is called on a thread that has no open group");
    if (--group_depth > 0 || open_group == nullptr) return ncclSuccess;
    Lock lock = enter(__func__);
    return carry_out(lock);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tutti::gpu_double
