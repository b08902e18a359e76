#include <map>
#include <memory>
#include <vector>

#include "collectives/operations/prepare.hpp"
#include "device/routes.hpp"

namespace tutti::detail::gpu {

namespace {

class OnHostCopies final : public DeviceOperation {
public:
    OnHostCopies(SetDevices& set, const Submission& submission)
        : DeviceOperation(set, submission.on_device, submission.lane) {
        refuse_capture(submission.on_device, "the call has to go through the host");
        Call call = submission.call;
        const int rank = set.membership.rank;
        const bool writes = writes_output(call, rank);
        const bool reads = call.kind == Kind::broadcast ? !writes : reads_input(call, rank);
        substitute(call.input, reads, false);
        substitute(call.output, false, writes);

        Call::More more = call.more != nullptr ? *call.more : Call::More{};
        std::forward_list<std::vector<View>> lists;
        const auto substitute_all = [&](std::span<const View>& views, bool are_read, bool are_written) {
            std::vector<View>& list = lists.emplace_front(views.begin(), views.end());
            for (View& view : list) substitute(view, are_read, are_written);
            views = list;
        };
        substitute_all(more.inputs, true, false);
        substitute_all(more.outputs, false, true);
        if (more.input_parts) substitute_all(*more.input_parts, reads, false);
        if (more.output_parts) substitute_all(*more.output_parts, false, writes);
        if (call.more != nullptr) call.more = &more;

        steps_ = prepare(call, set.membership, context().engine.pool(), arguments_);
        take_turn(set.priority());  // or a copy could wait behind a later kernel that waits for it
    }

private:
    struct HostCopy {
        std::unique_ptr<std::byte[]> memory;  // NOLINT(modernize-avoid-c-arrays): a vector would clear it first
        bool is_read = false;
        bool is_written = false;
    };

    /// Points a view that is on the device at a copy on the host. Views of the same bytes share one.
    void substitute(View& view, bool is_read, bool is_written) {
        if (!std::exchange(view.on_device, false) || view.data == nullptr) return;
        HostCopy& copy = copies_[{address_of(view), bytes_in(view)}];
        if (!copy.memory) copy.memory.reset(new std::byte[bytes_in(view)]);
        copy.is_read |= is_read;
        copy.is_written |= is_written;
        view.data = copy.memory.get();
    }

    Coroutine body() override {
        std::vector<Launch> downloads;
        std::vector<Launch> uploads;
        for (const auto& [range, host] : copies_) {
            const auto [address, bytes] = range;
            if (host.is_read) downloads.push_back({Launch::Verb::copy, address, host.memory.get(), bytes});
            if (host.is_written) uploads.push_back({Launch::Verb::copy, host.memory.get(), address, bytes});
        }
        co_await reach_lane();
        co_await turn->acquire();
        co_await await_buffers();
        if (!downloads.empty()) co_await copy(downloads);
        if (steps_) {
            co_await run_on_lane(*steps_);
        } else {
            co_await run_on_lane(arguments_);
        }
        if (!uploads.empty()) co_await copy(uploads);
        turn->release();
    }

    std::map<std::pair<std::byte*, std::size_t>, HostCopy> copies_;
    CollectiveArguments arguments_;
    std::unique_ptr<MultiStepOperation> steps_;
};

}  // namespace

std::unique_ptr<DeviceOperation> operation_on_host_copies(SetDevices& set, const Submission& submission) {
    return std::make_unique<OnHostCopies>(set, submission);
}

}  // namespace tutti::detail::gpu
