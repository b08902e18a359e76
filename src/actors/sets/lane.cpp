#include "actors/sets/lane.hpp"

#include <algorithm>

#include "actors/sets/set_actor.hpp"
#include "collectives/kernels/combiner.hpp"

namespace tutti::detail {

void Lane::push(Operation& operation) {
    operations_.push(operation);
    if (&first() == &operation) start_first();
}

std::vector<int> Lane::awaited_peers() const {
    std::vector<int> peers = executor_.awaited_peers();
    if (!first().steps) return peers;
    first().steps->list_peers(peers);
    std::ranges::sort(peers);
    peers.erase(std::ranges::unique(peers).begin(), peers.end());
    return peers;
}

void Lane::start_first() {
    if (engine_.recorder() != nullptr) [[unlikely]]
        set_.on_started(first(), index());
    try {
        is_held_ = first().waits_for_earlier && !set_.is_oldest(first());
        if (is_held_) return;
        if (first().steps) return start_steps();
        executor_.start(first().arguments, first().envelope);
    } catch (const std::bad_alloc& error) {
        set_.on_error(first(), error);
    }
}

[[gnu::noinline]] void Lane::start_steps() {
    steps_ = run_steps();
    steps_.start();
}

Coroutine Lane::run_steps() {
    try {
        co_await first().steps->run(*this);
    } catch (...) {
        error_ = std::current_exception();
    }
    engine_.make_ready(*this);  // ending the operation here would destroy the coroutine that is running
}

const Envelope& Lane::envelope() const noexcept { return first().envelope; }

void Lane::on_transfer_error(const TransferError& error) { set_.on_transfer_error(*this, error); }

/// The steps of an operation can share its envelope, since such messages match in order.
void Lane::begin_step(const CollectiveArguments* arguments, std::coroutine_handle<> awaiter) {
    awaiter_ = awaiter;
    if (arguments == nullptr) return engine_.make_ready(*this);
    first().arguments = *arguments;
    try {
        executor_.start(first().arguments, first().envelope);
    } catch (const std::bad_alloc&) {
        executor_.cancel();  // some segments may have started, on memory that the coroutine is about to free
        throw;
    }
}

/// Ends a pause, or a multi-step operation.
[[gnu::noinline]] void Lane::resume() {
    if (!steps_.is_done()) return awaiter_.resume();
    steps_ = {};
    if (!error_) return end_first();
    try {
        std::rethrow_exception(std::exchange(error_, nullptr));
    } catch (const TransferError& error) {
        set_.on_transfer_error(*this, error);
    } catch (const std::exception& error) {
        set_.on_error(first(), error);
    }
}

void Lane::on_collective_done() {
    if (first().steps) return awaiter_.resume();
    end_first();
}

void Lane::on_collective_error(const TransferError& error) {
    if (error.cause != TransferError::Cause::action) return set_.on_transfer_error(*this, error);
    const Combiner& combiner = *first().arguments.reduction.combiner();
    if (combiner.is_out_of_memory()) return set_.on_error(first(), std::bad_alloc());
    set_.on_error(first(), Error(Errc::invalid_argument, combiner.failure()));
}

void Lane::end_first() {
    if (stall) [[unlikely]] {
        stall.reset();
        set_.on_stall_ended();
    }
    set_.on_done(operations_.pop());
    if (!is_idle()) start_next();
}

[[gnu::noinline]] void Lane::start_next() { start_first(); }

RunTime Lane::stamp(RunTime now) noexcept {
    RunTime earliest = RunTime::max();
    if (is_idle()) return earliest;
    for (Operation* next = first().sequence < stamped_end_ ? last_stamped_->next : &first(); next != nullptr;
         next = next->next) {
        next->since = std::min(next->since, now);
        earliest = std::min(earliest, next->since + next->timeout);
    }
    last_stamped_ = operations_.back();
    stamped_end_ = last_stamped_->sequence + 1;
    return earliest;
}

Queue<Operation> Lane::cut(std::uint64_t horizon) noexcept {
    stamped_end_ = 0;
    if (!is_idle() && first().sequence >= horizon) {
        executor_.cancel();
        engine_.withdraw(*this);
        steps_ = {};
        error_ = nullptr;
        is_held_ = false;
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
