#include "actors/sets/lane.hpp"

#include <algorithm>

namespace tutti::detail {

void Lane::push(Operation& operation) {
    operations_.push(operation);
    if (&first() == &operation) start_first();
}

std::vector<int> Lane::awaited_peers() const {
    std::vector<int> peers = executor_.awaited_peers();
    if (!first().device_operation) return peers;
    first().device_operation->list_peers(peers);
    std::ranges::sort(peers);
    peers.erase(std::ranges::unique(peers).begin(), peers.end());
    return peers;
}

void Lane::start_first() {
    if (engine_.recorder() != nullptr) [[unlikely]]
        listener_.on_turn(*this);
    if (first().device_operation) [[unlikely]]
        return first().device_operation->enter(*this);
    if (first().procedure) return engine_.make_ready(*this);
    holds_barrier_ = first().arguments.collective == Collective::barrier && !listener_.is_oldest(first());
    try {
        if (!holds_barrier_) executor_.start(first().arguments, first().envelope);
    } catch (const std::bad_alloc& error) {
        listener_.on_error(*this, error);
    }
}

/// Goes on to the next pass of a procedure. Its passes can share an envelope, since such messages match in order.
[[gnu::noinline]] void Lane::resume() {
    Operation& operation = first();
    std::optional<CollectiveArguments> arguments;
    try {
        if (operation.procedure->work()) return engine_.make_ready(*this);
        arguments = operation.procedure->next();
    } catch (const std::exception& error) {
        return listener_.on_error(*this, error);
    }
    if (!arguments) return end_first();
    run(*arguments);
}

void Lane::run(const CollectiveArguments& arguments) {
    first().arguments = arguments;
    executor_.start(first().arguments, first().envelope);
}

void Lane::on_collective_done() {
    if (first().device_operation) [[unlikely]]
        return first().device_operation->on_collective_done();
    if (first().procedure) return resume();
    end_first();
}

void Lane::end_first() {
    stall.reset();
    listener_.on_done(operations_.pop());
    if (!is_idle()) start_next();
}

[[gnu::noinline]] void Lane::start_next() { start_first(); }

Queue<Operation> Lane::cut(std::uint64_t horizon) noexcept {
    if (!is_idle() && first().sequence >= horizon) {
        executor_.cancel();
        engine_.withdraw(*this);
        holds_barrier_ = false;
        stall.reset();
    }
    Queue<Operation> cut_off;
    for (Queue<Operation> all(std::move(operations_)); !all.empty();) {
        Operation& operation = all.pop();
        (operation.sequence < horizon ? operations_ : cut_off).push(operation);
    }
    return cut_off;
}

}  // namespace tutti::detail
