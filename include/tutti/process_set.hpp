#pragma once

#include <tutti/buffer.hpp>
#include <tutti/detail/call.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>
#include <tutti/options.hpp>

#include <memory>
#include <source_location>
#include <utility>
#include <vector>

namespace tutti {

namespace detail {
class SetHandle;
}

/// A cheap, copyable handle to a set of ranks. Any thread may use it.
///
/// Every member calls a set's collectives in the same order, with the same element type, count and options (but for
/// `timeout`), and may await them in any order. An operation starts in the call. Its buffers belong to tutti until its
/// future has finished or is destroyed. An input and an output are either the same buffer or do not overlap.
///
/// Operations never throw at the call: they fail through their future. The first error fails the set's unfinished and
/// later operations on every member.
class TUTTI_API ProcessSet {
    using Call = detail::Call;
    using Kind = detail::Kind;
    using Where = std::source_location;

public:
    explicit ProcessSet(std::shared_ptr<detail::SetHandle> handle) noexcept : handle_(std::move(handle)) {}
    ProcessSet(const ProcessSet&) = default;  // no move: a handle is never empty
    ProcessSet& operator=(const ProcessSet&) = default;

    /// This process's rank in the set, from 0 to `size() - 1`.
    int rank() const;

    int size() const noexcept;

    /// Whether this process is a member.
    bool included() const noexcept;

    /// The members' world ranks, ascending.
    const std::vector<int>& members() const noexcept;

    /// Replaces `data` on every member by the element-wise reduction of all members' `data`. All get the same bits.
    template <NumberOutput Data>
    Future<> allreduce(Data&& data, const ReductionOptions& options = {}, Where where = Where::current()) const {
        return start(Call(Kind::allreduce, options, where).with(data, data));
    }

    /// Writes the reduction of all members' `in` to `out`, which has as many elements.
    template <NumberInput In, OutputFor<In> Out>
    Future<> allreduce(In&& in, Out&& out, const ReductionOptions& options = {}, Where where = Where::current()) const {
        return start(Call(Kind::allreduce, options, where).with(in, out));
    }

    /// Copies the root's `data` to every other member's `data`.
    template <Output Data>
    Future<> broadcast(Data&& data, const RootOptions& options = {}, Where where = Where::current()) const {
        return start(Call(Kind::broadcast, options, where).with(data, data));
    }

    /// Finishes once every member has called it and finished its earlier collectives on this set.
    Future<> barrier(const Options& options = {}, Where where = Where::current()) const {
        return start(Call(Kind::barrier, options, where));
    }

private:
    Future<> start(const Call& call) const;

    std::shared_ptr<detail::SetHandle> handle_;
};

}  // namespace tutti
