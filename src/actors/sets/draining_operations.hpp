#pragma once

#include "actors/sets/rank_context.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

/// A set's failed operations, until nothing touches their buffers. Only then may their futures finish.
class DrainingOperations {
public:
    explicit DrainingOperations(const RankContext& context) noexcept : context_(context) {}

    void add(Operation& operation) noexcept {
        if (operation.steps) operation.steps->stop();
        operations_.push(operation);
        next_warning_ = context_.now + context_.settings.stall_warning;
    }

    /// Takes out those that can end, and now and then warns of the rest.
    Queue<Operation> take_drained(std::span<const int> members) noexcept {
        Queue<Operation> drained;
        for (Queue<Operation> all(std::move(operations_)); !all.empty();) {
            Operation& operation = all.pop();
            (operation.steps && operation.steps->holds_buffers() ? operations_ : drained).push(operation);
        }
        if (operations_.empty() || context_.now < next_warning_) return drained;
        next_warning_ = context_.now + context_.settings.stall_warning;
        if_memory_allows([&] {
            log_warning(fmt::format(
                "an operation on {{{}}} has failed, but keeps its buffers until the GPU has finished the work "
                "that came before it",
                runs_text(members)));
        });
        return drained;
    }

private:
    const RankContext& context_;
    Queue<Operation> operations_;
    RunTime next_warning_{};
};

}  // namespace tutti::detail
