#pragma once

#include <tutti/buffer.hpp>
#include <tutti/detail/call.hpp>
#include <tutti/detail/results.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>
#include <tutti/options.hpp>
#include <tutti/process_set.hpp>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <source_location>
#include <span>
#include <string_view>
#include <utility>

namespace tutti::detail::named {
class Negotiator;
}

namespace tutti::train {

/// Collectives that members match by name, and not by the order of their calls. A cheap, copyable handle that any
/// thread may use. Once the last handle is gone, operations that all members have agreed on finish; if there are
/// others, they are aborted.
///
/// **Calls.** Each takes a name of 1 to 1,024 bytes, and then what `ProcessSet`'s call of that name takes, with no
/// `name` among the options. It starts once all members have submitted the name. A name is free again, and its buffers
/// are yours again, when its future has finished.
///
/// **Bits.** Reductions of host buffers are fused, and give the bits of reproducible mode whatever they are fused with.
/// An operation with a device buffer on any member is never fused. While one is pending, no member may start another
/// device collective but through this object.
///
/// **Errors.** A mismatch or a bad argument fails that one name on all members. A name that is too long, empty or still
/// pending here is refused, and the others do not hear of it. A time-out, a lost member or an abort fails all pending
/// and later names.
class TUTTI_API NamedCollectives {
    using Call = tutti::detail::Call;
    using Kind = tutti::detail::Kind;
    using Here = std::source_location;

public:
    /// What this member has done so far.
    struct Statistics {
        std::uint64_t rounds = 0;       ///< Of agreement. Each is one small allreduce.
        std::uint64_t reviews = 0;      ///< The rounds that also exchanged names and arguments.
        std::uint64_t collectives = 0;  ///< Those that carried data. A fused one counts once.
    };

    /// It takes no communication, and counts as one `set.duplicate()`.
    explicit NamedCollectives(const ProcessSet& set);
    NamedCollectives(const NamedCollectives&) = default;  // no move: a handle is never empty
    NamedCollectives& operator=(const NamedCollectives&) = default;

    template <NumberOutput Data>
    Future<> allreduce(std::string_view name, Data&& data, const ReductionOptions& options = {},
                       Where where = Here::current()) const {
        return submit(name, Call(Kind::allreduce, options, where), data, data);
    }

    template <NumberInput In, OutputFor<In> Out>
    Future<> allreduce(std::string_view name, In&& in, Out&& out, const ReductionOptions& options = {},
                       Where where = Here::current()) const {
        return submit(name, Call(Kind::allreduce, options, where), in, out);
    }

    template <NumberInput In, OutputFor<In> Out>
    Future<> reduce_scatter(std::string_view name, In&& in, Out&& out, const ReductionOptions& options = {},
                            Where where = Here::current()) const {
        return submit(name, Call(Kind::reduce_scatter, options, where), in, out);
    }

    template <Output Data>
    Future<> broadcast(std::string_view name, Data&& data, const RootOptions& options = {},
                       Where where = Here::current()) const {
        return submit(name, Call(Kind::broadcast, options, where), data, data);
    }

    template <Input In, OutputFor<In> Out>
    Future<> allgather(std::string_view name, In&& in, Out&& out, const Options& options = {},
                       Where where = Here::current()) const {
        return submit(name, Call(Kind::allgather, options, where), in, out);
    }

    template <Input In, OutputFor<In> Out>
    Future<> alltoall(std::string_view name, In&& in, Out&& out, const Options& options = {},
                      Where where = Here::current()) const {
        return submit(name, Call(Kind::alltoall, options, where), in, out);
    }

    template <Input In>
    Future<tutti::detail::RaggedOf<In>> allgather_ragged(std::string_view name, In&& in, const Options& options = {},
                                                         Where where = Here::current()) const {
        return submit_ragged(name, Call(Kind::allgather_ragged, options, where), in, {});
    }

    template <Input In, tutti::detail::Sizes Splits = std::initializer_list<std::size_t>>
    Future<tutti::detail::RaggedOf<In>> alltoall_ragged(std::string_view name, In&& in, Splits&& splits,
                                                        const Options& options = {},
                                                        Where where = Here::current()) const {
        return submit_ragged(name, Call(Kind::alltoall_ragged, options, where), in, tutti::detail::copy_sizes(splits));
    }

    Statistics statistics() const;

private:
    Future<> submit(std::string_view name, const Call& call, const ConstBuffer& in, const Buffer& out) const;

    template <class In>
    Future<tutti::detail::RaggedOf<In&>> submit_ragged(std::string_view name, Call call, In& in,
                                                       std::span<const std::size_t> splits) const {
        auto result = std::make_unique<tutti::detail::RaggedResult<tutti::detail::RaggedOf<In&>>>();
        const Call::More more{.splits = splits, .sink = result.get()};
        call.more = &more;
        Future<> operation = submit(name, call, in, Buffer(nullptr, 0, ElementType::opaque));
        return tutti::detail::future_of(std::move(result), std::move(operation));
    }

    std::shared_ptr<tutti::detail::named::Negotiator> negotiator_;
};

}  // namespace tutti::train
