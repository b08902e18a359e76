// The reductions that need more than an op on plain buffers: the program's own combine, and the scans.
#include "collectives/operations/families.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "collectives/kernels/combiner.hpp"
#include "collectives/kernels/identity.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

class ReducingOperation final : public MultiStepOperation {
public:
    ReducingOperation(const Call& call, const Membership& membership, const CollectiveArguments& buffers,
                      std::unique_ptr<MultiStepOperation> layout)
        : arguments(buffers), type_(call.input.type), op_(call.op), layout_(std::move(layout)) {
        if (call.more != nullptr && call.more->combine != nullptr) {
            arguments.reduction = Reduction(combiner_.emplace(checked_combine(call), arguments.element_size));
            return;
        }
        const bool is_exclusive = arguments.collective == Collective::exclusive_scan;
        if (is_exclusive && call.op == Op::average) refuse("passed op average, which has no identity to give rank 0");
        const int contributors = arguments.collective == Collective::scan ? membership.rank + 1 : membership.size();
        arguments.use(checked_reduction(call, type_, contributors));
        writes_identity_ = is_exclusive && membership.rank == 0;
    }

    Coroutine run(StepRunner& lane) override {
        co_await lane.run(arguments);
        if (!writes_identity_) co_return;
        const std::size_t step = max_segment_bytes / arguments.element_size;
        for (std::size_t done = 0; done < arguments.count; done += step) {  // only now, as the output may be the input
            if (done > 0) co_await lane.pause();
            fill_with_identity(arguments.output.data + done * arguments.element_size,
                               std::min(step, arguments.count - done), type_, op_);
        }
    }

    CollectiveArguments arguments;

private:
    ElementType type_;
    Op op_;
    bool writes_identity_ = false;
    std::optional<Combiner> combiner_;
    std::unique_ptr<MultiStepOperation> layout_;
};

}  // namespace

std::unique_ptr<MultiStepOperation> with_arithmetic(const Call& call, const Membership& membership,
                                                    CollectiveArguments& arguments,
                                                    std::unique_ptr<MultiStepOperation> layout) {
    auto operation = std::make_unique<ReducingOperation>(call, membership, arguments, std::move(layout));
    arguments = operation->arguments;
    return operation;
}

}  // namespace tutti::detail
