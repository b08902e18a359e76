#pragma once

#include <tutti/buffer.hpp>
#include <tutti/combine.hpp>
#include <tutti/detail/call.hpp>
#include <tutti/detail/results.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/error.hpp>
#include <tutti/export.hpp>
#include <tutti/future.hpp>
#include <tutti/message.hpp>
#include <tutti/options.hpp>
#include <tutti/value.hpp>
#include <tutti/where.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <source_location>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace tutti {

namespace detail {
class SetHandle;
}

/// A part of a buffer, in elements or rows.
struct Share {
    std::size_t offset = 0;
    std::size_t count = 0;
};

/// A cheap, copyable handle to a set of ranks. Any thread may use it. Once the last handle is gone, the set's running
/// operations finish and then it is freed.
///
/// **Ranks.** Every rank that is passed to a set, or returned by it, is a rank in that set, unless it is called a world
/// rank. Members keep the order that they have in the parent set, except in an `ordered_subset` or a `split` with keys.
///
/// **Calls.** Every member calls a set's collectives in the same order, with the same element type, count, shape and
/// options (but for `timeout`), and may await them in any order. Sets are independent of each other. An operation
/// starts in the call. Its buffers belong to tutti until its future has finished or is destroyed. An input and an
/// output do not overlap, except as each operation allows. If two unfinished operations share memory that one of them
/// writes, they take turns if they are collectives of one set. Otherwise the later call is `Errc::invalid_argument`.
///
/// Concurrent tasks or threads interleave differently on each member, so give each its own `duplicate`, made before
/// they start. Tasks that share a set and call it in different orders get `Errc::mismatch`.
///
/// **Errors.** Operations never throw at the call: they fail through their future. A bad argument is
/// `Errc::invalid_argument`, and a disagreement `Errc::mismatch`. The first error fails the set's unfinished and later
/// operations on every member. An operation that a non-member calls fails there, and disturbs nobody.
class TUTTI_API ProcessSet {
    using Call = detail::Call;
    using Kind = detail::Kind;
    using Here = std::source_location;
    using SizeList = std::initializer_list<std::size_t>;

    struct NoEntry {
        NoEntry() = delete;
        NoEntry(const NoEntry&) = delete;
    };
    using EmptyBraces = std::initializer_list<NoEntry>;

public:
    ProcessSet(const ProcessSet&) = default;  // no move: a handle is never empty
    ProcessSet& operator=(const ProcessSet&) = default;

    // ---- Membership. On a non-member, the functions about this process throw `Errc::invalid_argument`.

    /// This process's rank, from 0 to `size() - 1`.
    int rank() const;

    int size() const noexcept;

    /// Whether this process is a member.
    bool included() const noexcept;

    /// The members' world ranks, by their rank in the set.
    const std::vector<int>& members() const noexcept;

    /// The rank of a member, given its world rank. Throws `Errc::invalid_argument` if that is no member.
    int rank_of(int world_rank) const;

    /// How many hosts the members are on. Ranks are on one host if they share memory.
    int host_count() const noexcept;

    /// This process's host, from 0 to `host_count() - 1`. Hosts are numbered in the order of their first members.
    int host_index() const;

    /// This process's number among the members on its host.
    int local_rank() const;

    /// How many members are on this process's host.
    int local_size() const;

    /// How many of the set's collectives run side by side. Collective i takes lane i mod `lanes()`.
    int lanes() const noexcept;

    /// Whether the set is in reproducible mode, by its options or by the job's setting.
    bool is_reproducible() const noexcept;

    /// The options that the set was given, completed by those of the set that it was made from.
    const SetOptions& options() const noexcept;

    /// Whether this process has heard that the set has failed. Its later operations throw the error.
    bool failed() const;

    /// The set's error if `failed()`, and otherwise nothing. It counts as seen, so `leave` will not report it.
    std::optional<Error> error() const;

    /// Finishes, without an error, once `failed()` is true. A lost member fails a set only when an operation needs it.
    ///
    /// It is no operation: it has no deadline and no stall warning, and destroying the future neither waits nor
    /// disturbs the set. It throws `Errc::closed` if the set's last handle goes first, or this rank leaves the job.
    Future<> when_failed(Where where = Here::current()) const;

    /// This process's `Config::timeout` and `Config::stall_warning`, for code that waits on the set's behalf.
    std::chrono::milliseconds timeout() const noexcept;
    std::chrono::milliseconds stall_warning() const noexcept;

    /// This process's part when `reduce_scatter` divides `count` rows. The first `count % size()` ranks get one more.
    Share share_of(std::size_t count) const;

    // ---- Other sets.

    /// A new set of these `ranks`, listed in any order. It takes no communication, and only its members need to call.
    /// They must make equal subsets in the same order: the first `subset({1, 3})` on rank 1 is the same set as the
    /// first on rank 3. Throws `Errc::invalid_argument` if the list is empty or repeats a rank, or a rank or `lanes` is
    /// out of range.
    ProcessSet subset(std::span<const int> ranks, const SetOptions& options = {}) const;
    ProcessSet subset(std::initializer_list<int> ranks, const SetOptions& options = {}) const {
        return subset(std::span<const int>(ranks.begin(), ranks.size()), options);
    }

    /// A `subset` whose rank i is `ranks[i]`. Its members must all pass the same list, or the new set fails with
    /// `Errc::mismatch`.
    ProcessSet ordered_subset(std::span<const int> ranks, const SetOptions& options = {}) const;
    ProcessSet ordered_subset(std::initializer_list<int> ranks, const SetOptions& options = {}) const {
        return ordered_subset(std::span<const int>(ranks.begin(), ranks.size()), options);
    }

    /// The `subset` of all members: its operations neither wait for this set's, nor share their failure.
    ProcessSet duplicate(const SetOptions& options = {}) const;

    /// A collective. Each member gets a new set of those that passed the same `color`, which is any `int`.
    Future<ProcessSet> split(int color, const Options& options = {}, Where where = Here::current()) const {
        return start_split(Call(Kind::split, options, where), color, false, 0);
    }

    /// The same, with the new set's ranks in the order of their `key`s. Members with equal keys keep their order.
    template <std::integral Key>  // a template, so that `{}` still means the options
    Future<ProcessSet> split(int color, Key key, const Options& options = {}, Where where = Here::current()) const {
        return start_split(Call(Kind::split, options, where), color, std::cmp_less(+key, 0),
                           static_cast<std::uint64_t>(key));
    }

    /// The members on this process's host. Every call gives the same set. Throws on a non-member.
    ProcessSet host_set() const;

    /// The members whose `local_rank()` is this process's, one on each host that has so many. Every call gives the
    /// same set. Throws on a non-member.
    ProcessSet cross_host_set() const;

    /// Fails the set's unfinished and later operations on all members, with `Errc::aborted` and `reason`, unless it has
    /// failed already. It is no collective, and does not wait. `leave` will not report this set's failure on this rank.
    void abort(std::string_view reason) const;

    // ---- Recovery. The coordinator decides these calls, so all members get the same new set, or all get an error.
    // The new set has this set's options.

    /// A new set of the members that have neither been lost nor left the job. It is ready once all of them have called,
    /// and works on a failed set too. If survivors cannot reach each other, the coordinator evicts some until the rest
    /// can. If a member is lost at the last moment, the new set fails, and must be shrunk in turn.
    ///
    /// If a member is gone, this set fails for the members that have not called yet. Other sets do not fail, so `abort`
    /// any in which a survivor may be waiting for this rank. `leave` will not report the failures that this call
    /// recovers from. The members may pass different names.
    Future<ProcessSet> shrink(const Options& options = {}, Where where = Here::current()) const;

    /// A collective. A new set of all members, followed by the replacements that `tutti run --respawn` has started and
    /// that wait to be admitted. In each replacement, the new set is the `world()`.
    Future<ProcessSet> admit(const AdmitOptions& options = {}, Where where = Here::current()) const;

    /// How many members came into the job through the `admit` that made this set. They are the last ones.
    int newcomers() const noexcept;

    // ---- Reductions. All members that get an element get the same bits. `Op::adasum` is for allreduce alone.

    /// Replaces `data` on every member by the element-wise reduction of all members' `data`.
    template <NumberOutput Data>
    Future<> allreduce(Data&& data, const ReductionOptions& options = {}, Where where = Here::current()) const {
        return start(Kind::allreduce, options, where, data, data);
    }

    /// Writes the reduction of all members' `in` to `out`, which has as many elements and may be `in`.
    template <NumberInput In, OutputFor<In> Out>
    Future<> allreduce(In&& in, Out&& out, const ReductionOptions& options = {}, Where where = Here::current()) const {
        return start(Kind::allreduce, options, where, in, out);
    }

    /// An `allreduce` of `float` in host memory that crosses hosts in 8 or 4 bits an element, and so loses precision.
    /// Each block of 128 elements is rounded relative to its largest. If a block is not finite, all of it becomes NaN.
    /// A set on one host rounds nothing in this way.
    template <NumberOutput Data>
    Future<> allreduce_quantized(Data&& data, const QuantizationOptions& options = {},
                                 Where where = Here::current()) const {
        return start(Call(Kind::allreduce_quantized, options, where, detail::view_of(data), detail::view_of(data)),
                     {.bits = options.bits});
    }

    /// The same with error feedback. `residual` is as long as `data`, and holds zeros before the first call. It is
    /// added to `data`, and is replaced by what this member has rounded away, which is always finite.
    template <NumberOutput Data, OutputFor<Data> Residual>
    Future<> allreduce_quantized(Data&& data, Residual&& residual, const QuantizationOptions& options = {},
                                 Where where = Here::current()) const {
        const auto held = detail::view_of(residual);
        const detail::View& view = held;
        return start(Call(Kind::allreduce_quantized, options, where, detail::view_of(data), detail::view_of(data)),
                     {.bits = options.bits, .residual = &view});
    }

    /// As `allreduce`, but only the root gets the result. The others' `out` is ignored, and may be empty.
    template <NumberInput In, OutputFor<In> Out>
    Future<> reduce(In&& in, Out&& out, const RootReductionOptions& options = {}, Where where = Here::current()) const {
        return start(Kind::reduce, options, where, in, out);
    }

    /// Writes each member's `share_of` the reduction's rows to its `out`, which has that size. It may be that very
    /// part of `in`.
    template <NumberInput In, OutputFor<In> Out>
    Future<> reduce_scatter(In&& in, Out&& out, const ReductionOptions& options = {},
                            Where where = Here::current()) const {
        return start(Kind::reduce_scatter, options, where, in, out);
    }

    /// Writes the reduction of the `in` of ranks 0 to r to rank r's `out`, which has as many elements and may be `in`.
    template <NumberInput In, OutputFor<In> Out>
    Future<> scan(In&& in, Out&& out, const ReductionOptions& options = {}, Where where = Here::current()) const {
        return start(Kind::scan, options, where, in, out);
    }

    /// The same for ranks 0 to r - 1. Rank 0 gets the op's identity, such as 0 for a sum.
    template <NumberInput In, OutputFor<In> Out>
    Future<> exclusive_scan(In&& in, Out&& out, const ReductionOptions& options = {},
                            Where where = Here::current()) const {
        return start(Kind::exclusive_scan, options, where, in, out);
    }

    // ---- The same reductions by the program's own `combine`, in rank order. See tutti/combine.hpp.

    template <Output Data, CombineFor<Data> C>
    Future<> allreduce(Data&& data, C combine, const Options& options = {}, Where where = Here::current()) const {
        return start_combined(Kind::allreduce, options, where, data, data, std::move(combine));
    }

    template <Input In, OutputFor<In> Out, CombineFor<In> C>
    Future<> allreduce(In&& in, Out&& out, C combine, const Options& options = {},
                       Where where = Here::current()) const {
        return start_combined(Kind::allreduce, options, where, in, out, std::move(combine));
    }

    template <Input In, OutputFor<In> Out, CombineFor<In> C>
    Future<> reduce(In&& in, Out&& out, C combine, const RootOptions& options = {},
                    Where where = Here::current()) const {
        return start_combined(Kind::reduce, options, where, in, out, std::move(combine));
    }

    template <Input In, OutputFor<In> Out, CombineFor<In> C>
    Future<> reduce_scatter(In&& in, Out&& out, C combine, const Options& options = {},
                            Where where = Here::current()) const {
        return start_combined(Kind::reduce_scatter, options, where, in, out, std::move(combine));
    }

    template <Input In, OutputFor<In> Out, CombineFor<In> C>
    Future<> scan(In&& in, Out&& out, C combine, const Options& options = {}, Where where = Here::current()) const {
        return start_combined(Kind::scan, options, where, in, out, std::move(combine));
    }

    /// tutti does not know the identity of `combine`, so rank 0's `out` stays as it is.
    template <Input In, OutputFor<In> Out, CombineFor<In> C>
    Future<> exclusive_scan(In&& in, Out&& out, C combine, const Options& options = {},
                            Where where = Here::current()) const {
        return start_combined(Kind::exclusive_scan, options, where, in, out, std::move(combine));
    }

    // ---- Moving data.

    /// Copies the root's `data` to every other member's `data`.
    template <Output Data>
    Future<> broadcast(Data&& data, const RootOptions& options = {}, Where where = Here::current()) const {
        return start(Kind::broadcast, options, where, data, data);
    }

    /// Writes all members' `in`, in rank order, to `out`, which is `size()` times as long. `in` may be this rank's
    /// part of `out`.
    template <Input In, OutputFor<In> Out>
    Future<> allgather(In&& in, Out&& out, const Options& options = {}, Where where = Here::current()) const {
        return start(Kind::allgather, options, where, in, out);
    }

    /// As `allgather`, but only the root gets the result. The others' `out` is ignored, and may be empty.
    template <Input In, OutputFor<In> Out>
    Future<> gather(In&& in, Out&& out, const RootOptions& options = {}, Where where = Here::current()) const {
        return start(Kind::gather, options, where, in, out);
    }

    /// Writes part r of the root's `in`, which is `size()` times as long as `out`, to rank r's `out`. The others' `in`
    /// is ignored, and may be empty. The root's `out` may be its part of `in`.
    template <Input In, OutputFor<In> Out>
    Future<> scatter(In&& in, Out&& out, const RootOptions& options = {}, Where where = Here::current()) const {
        return start(Kind::scatter, options, where, in, out);
    }

    /// Part j of rank i's `in` becomes part i of rank j's `out`. The rows of `in` must divide into `size()` equal
    /// parts. `out` has as many elements, and may be `in`.
    template <Input In, OutputFor<In> Out>
    Future<> alltoall(In&& in, Out&& out, const Options& options = {}, Where where = Here::current()) const {
        return start(Kind::alltoall, options, where, in, out);
    }

    /// Finishes once every member has called it and finished its earlier collectives on this set.
    Future<> barrier(const Options& options = {}, Where where = Here::current()) const {
        return start(Call(Kind::barrier, options, where));
    }

    // ---- The same collectives with a buffer for each rank in place of the long one. Each buffer has the size of that
    // rank's part. The lists are copied in the call. Members may differ in which form they use.

    template <Input In, OutputPartsFor<In> Outs>
    Future<> allgather(In&& in, Outs&& outs, const Options& options = {}, Where where = Here::current()) const {
        return start_into_parts(Call(Kind::allgather, options, where, detail::view_of(in)), outs);
    }

    template <Input In, OutputPartsFor<In> Outs>
    Future<> gather(In&& in, Outs&& outs, const RootOptions& options = {}, Where where = Here::current()) const {
        return start_into_parts(Call(Kind::gather, options, where, detail::view_of(in)), outs);
    }

    template <Output Out, InputPartsFor<Out> Ins>
    Future<> scatter(Ins&& ins, Out&& out, const RootOptions& options = {}, Where where = Here::current()) const {
        return start_from_parts(Call(Kind::scatter, options, where, {}, detail::view_of(out)), ins);
    }

    template <InputGroup Ins, OutputPartsFor<std::ranges::range_reference_t<Ins>> Outs>
        requires(!detail::BufferPair<Ins, Outs>)
    Future<> alltoall(Ins&& ins, Outs&& outs, const Options& options = {}, Where where = Here::current()) const try {
        const detail::GroupViews parts(outs);
        return start_from_parts(Call(Kind::alltoall, options, where, {}, parts.first()), ins,
                                {.output_parts = parts.get()});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    template <NumberOutput Out, InputPartsFor<Out> Ins>
    Future<> reduce_scatter(Ins&& ins, Out&& out, const ReductionOptions& options = {},
                            Where where = Here::current()) const {
        return start_from_parts(Call(Kind::reduce_scatter, options, where, {}, detail::view_of(out)), ins);
    }

    template <Output Out, InputPartsFor<Out> Ins, CombineFor<Out> C>
    Future<> reduce_scatter(Ins&& ins, Out&& out, C combine, const Options& options = {},
                            Where where = Here::current()) const try {
        const auto held = detail::hold_combine<detail::ElementOf<Out>>(std::move(combine));
        return start_from_parts(Call(Kind::reduce_scatter, options, where, {}, detail::view_of(out)), ins,
                                {.combine = &held});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    // ---- Parts of unequal size. Members may differ in their number of rows, but in no other extent.

    /// Every member gets all members' `in`, and their sizes, as a `Ragged`.
    template <Input In>
    Future<detail::RaggedOf<In>> allgather_ragged(In&& in, const Options& options = {},
                                                  Where where = Here::current()) const {
        return start_ragged<In>(Call(Kind::allgather_ragged, options, where, detail::view_of(in)), {});
    }

    /// The same where all know that rank r has `counts[r]` rows. `out` has room for exactly their sum, and `in` may be
    /// this rank's part of it.
    template <Input In, OutputFor<In> Out, detail::Sizes Counts = SizeList>
    Future<> allgather_ragged(In&& in, Out&& out, Counts&& counts, const Options& options = {},
                              Where where = Here::current()) const try {
        return start(Call(Kind::allgather_ragged_into, options, where, detail::view_of(in), detail::view_of(out)),
                     {.counts = detail::sizes_of(counts)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// Sends the next `splits[r]` rows of `in` to each rank r. `splits` has `size()` entries, which add up to the rows
    /// of `in`. Each member gets what was sent to it, and the sizes, as a `Ragged`.
    template <Input In, detail::Sizes Splits = SizeList>
    Future<detail::RaggedOf<In>> alltoall_ragged(In&& in, Splits&& splits, const Options& options = {},
                                                 Where where = Here::current()) const try {
        return start_ragged<In>(Call(Kind::alltoall_ragged, options, where, detail::view_of(in)),
                                {.splits = detail::sizes_of(splits)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// The same where this member knows that `counts[r]` rows come from rank r. `out` has room for exactly their sum.
    template <Input In, detail::Sizes Splits = SizeList, OutputFor<In> Out, detail::Sizes Counts = SizeList>
    Future<> alltoall_ragged(In&& in, Splits&& splits, Out&& out, Counts&& counts, const Options& options = {},
                             Where where = Here::current()) const try {
        return start(Call(Kind::alltoall_ragged_into, options, where, detail::view_of(in), detail::view_of(out)),
                     {.splits = detail::sizes_of(splits), .counts = detail::sizes_of(counts)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// The root gets all members' `in`, and their sizes, as a `Ragged`. The others get an empty one.
    template <Input In>
    Future<detail::RaggedOf<In>> gather_ragged(In&& in, const RootOptions& options = {},
                                               Where where = Here::current()) const {
        return start_ragged<In>(Call(Kind::gather_ragged, options, where, detail::view_of(in)), {});
    }

    /// The same where the root knows that rank r has `counts[r]` rows. Its `out` has room for exactly their sum, and
    /// its `in` may be its part of that. The others' `out` and `counts` are ignored, and may be empty.
    template <Input In, OutputFor<In> Out, detail::Sizes Counts = SizeList>
    Future<> gather_ragged(In&& in, Out&& out, Counts&& counts, const RootOptions& options = {},
                           Where where = Here::current()) const try {
        return start(Call(Kind::gather_ragged_into, options, where, detail::view_of(in), detail::view_of(out)),
                     {.counts = detail::sizes_of(counts)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// Sends the next `counts[r]` rows of the root's `in` to each rank r, which gets them as a `Ragged`. The others'
    /// `counts` are ignored, and their `in` only gives the element type and the shape of a row.
    template <Input In, detail::Sizes Counts = SizeList>
    Future<detail::RaggedOf<In>> scatter_ragged(In&& in, Counts&& counts, const RootOptions& options = {},
                                                Where where = Here::current()) const try {
        return start_ragged<In>(Call(Kind::scatter_ragged, options, where, detail::view_of(in)),
                                {.counts = detail::sizes_of(counts)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// After a range of integers, `{}` means the default options, though the next form could take it for its counts.
    template <Input In, detail::Sizes Counts>
    Future<detail::RaggedOf<In>> scatter_ragged(In&& in, Counts&& counts, EmptyBraces /*options*/,
                                                Where where = Here::current()) const {
        return scatter_ragged(in, counts, RootOptions{}, where);
    }

    /// The same where each member's `out` has exactly the size of its part. The root's may be its part of `in`. The
    /// others' `in` and `counts` are ignored, and may be empty.
    template <Input In, OutputFor<In> Out, detail::Sizes Counts = SizeList>
    Future<> scatter_ragged(In&& in, Out&& out, Counts&& counts, const RootOptions& options = {},
                            Where where = Here::current()) const try {
        return start(Call(Kind::scatter_ragged_into, options, where, detail::view_of(in), detail::view_of(out)),
                     {.counts = detail::sizes_of(counts)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// A `reduce_scatter` in which rank r gets the next `counts[r]` rows. All members pass the same `counts`.
    template <NumberInput In, OutputFor<In> Out, detail::Sizes Counts = SizeList>
    Future<> reduce_scatter_ragged(In&& in, Out&& out, Counts&& counts, const ReductionOptions& options = {},
                                   Where where = Here::current()) const try {
        return start(Call(Kind::reduce_scatter_ragged, options, where, detail::view_of(in), detail::view_of(out)),
                     {.counts = detail::sizes_of(counts)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    template <Input In, OutputFor<In> Out, detail::Sizes Counts = SizeList, CombineFor<In> C>
    Future<> reduce_scatter_ragged(In&& in, Out&& out, Counts&& counts, C combine, const Options& options = {},
                                   Where where = Here::current()) const try {
        return start_combined(Kind::reduce_scatter_ragged, options, where, in, out, std::move(combine),
                              {.counts = detail::sizes_of(counts)});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    // ---- Groups: one operation on many buffers, of any mix of element types. Small buffers travel together.
    // `ins` and `outs` are equally long, and each pair obeys the plain operation's rules. No output overlaps a buffer
    // of another pair. The lists are copied in the call.

    template <OutputGroup Data>
    Future<> allreduce_grouped(Data&& data, const ReductionOptions& options = {}, Where where = Here::current()) const
        try {
        const detail::GroupViews views(data);
        return start(Call(Kind::allreduce_grouped, options, where), {.inputs = views.get(), .outputs = views.get()});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    template <InputGroup Ins, OutputGroup Outs>
    Future<> allreduce_grouped(Ins&& ins, Outs&& outs, const ReductionOptions& options = {},
                               Where where = Here::current()) const {
        return start_grouped(Call(Kind::allreduce_grouped, options, where), ins, outs);
    }

    template <InputGroup Ins, OutputGroup Outs>
    Future<> reduce_scatter_grouped(Ins&& ins, Outs&& outs, const ReductionOptions& options = {},
                                    Where where = Here::current()) const {
        return start_grouped(Call(Kind::reduce_scatter_grouped, options, where), ins, outs);
    }

    template <InputGroup Ins, OutputGroup Outs>
    Future<> allgather_grouped(Ins&& ins, Outs&& outs, const Options& options = {},
                               Where where = Here::current()) const {
        return start_grouped(Call(Kind::allgather_grouped, options, where), ins, outs);
    }

    // ---- Values. They are copied in the call, and may differ in size.

    /// The reduction of all members' `value`s: an `allreduce` of one element.
    template <Number T>
    Future<T> allreduce_value(T value, const ReductionOptions& options = {}, Where where = Here::current()) const try {
        auto result = std::make_unique<detail::NumberResult<T>>(value);
        Future<> operation = allreduce(std::span(&result->value, 1), options, where);
        return detail::future_of(std::move(result), std::move(operation));
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// The reduction of all members' `value`s by `combine`, in rank order. See tutti/combine.hpp.
    template <Value T, Combine<T> C>
    Future<T> allreduce_value(const T& value, C combine, const Options& options = {},
                              Where where = Here::current()) const try {
        if constexpr (detail::encoding_of<T>() == detail::Encoding::bytes) {
            auto result = std::make_unique<detail::NumberResult<T>>(value);
            const std::span one(&result->value, 1);
            Future<> operation = start_combined(Kind::allreduce, options, where, one, one, std::move(combine),
                                                {.value_type = detail::description_of<T>()});
            return detail::future_of(std::move(result), std::move(operation));
        } else {
            auto result = std::make_unique<detail::ValueResult<T, T>>(std::vector{members().front()});
            const auto held = detail::hold_value_combine<T>(std::move(combine));
            Future<> operation =
                start(Call(Kind::allreduce_value, options, where, result->encode(value)), result->more(&held));
            return detail::future_of(std::move(result), std::move(operation));
        }
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// The future gives every member the root's `value`. On the other members, `value` only determines the type.
    template <Value T>
    Future<T> broadcast_value(const T& value, const RootOptions& options = {}, Where where = Here::current()) const
        try {
        const int sender = options.root >= 0 && options.root < size() ? members()[options.root] : -1;
        auto result = std::make_unique<detail::ValueResult<T, T>>(std::vector{sender});
        const detail::View bytes = included() && rank() == options.root ? result->encode(value) : detail::View{};
        Future<> operation = start(Call(Kind::broadcast_value, options, where, bytes), result->more());
        return detail::future_of(std::move(result), std::move(operation));
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// Every member gets all members' `value`s, in rank order.
    template <Value T>
    Future<std::vector<T>> allgather_value(const T& value, const Options& options = {},
                                           Where where = Here::current()) const try {
        auto result = std::make_unique<detail::ValueResult<T, std::vector<T>>>(members());
        Future<> operation = start(Call(Kind::allgather_value, options, where, result->encode(value)), result->more());
        return detail::future_of(std::move(result), std::move(operation));
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// Whether every member passed true.
    Future<bool> all(bool vote, const Options& options = {}, Where where = Here::current()) const;

    /// Whether some member passed true.
    Future<bool> any(bool vote, const Options& options = {}, Where where = Here::current()) const;

    // ---- Between two members, who may be the same. These are not collectives: they take no place in the set's order.
    // A receive's `from` may be `any_rank`. Until a message has matched a receive, its future can `cancel` it, and
    // destroying the future does so.

    /// Finishes once `data` may be reused, which may be only after the `receive` has been called. So start an
    /// exchange's sends and receives before awaiting any of them.
    template <Input Data>
    Future<> send(Data&& data, int to, const MessageOptions& options = {}, Where where = Here::current()) const {
        return start_message(Call(Kind::send, options, where, detail::view_of(data)), to);
    }

    /// Takes the next message that `from` sends with this tag. Its type, count, shape and name must be the same.
    template <Output Data>
    Future<> receive(Data&& data, int from, const MessageOptions& options = {}, Where where = Here::current()) const {
        return start_message(Call(Kind::receive, options, where, {}, detail::view_of(data)), from);
    }

    /// As `receive`, but the message may be shorter than `data`, whose rest is not touched.
    template <Output Data>
    Future<Received> receive_up_to(Data&& data, int from, const MessageOptions& options = {},
                                   Where where = Here::current()) const try {
        auto result = std::make_unique<detail::ReceivedResult>();
        Future<> operation = start_message(Call(Kind::receive_up_to, options, where, {}, detail::view_of(data)), from,
                                           {.receipt = result.get()});
        return detail::future_of(std::move(result), std::move(operation));
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    /// Sends `value`, which is copied in the call, to a `receive_value` of the same type.
    template <Value T>
    Future<> send_value(const T& value, int to, const MessageOptions& options = {}, Where where = Here::current()) const
        try {
        detail::ValueEncoder bytes;
        bytes(value);
        return start_message(Call(Kind::send_value, options, where, bytes.view()), to,
                             {.value_type = detail::description_of<T>()});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    template <Value T>
    Future<T> receive_value(int from, const MessageOptions& options = {}, Where where = Here::current()) const try {
        auto result = std::make_unique<detail::ReceivedValue<T>>();
        Future<> operation = start_message(Call(Kind::receive_value, options, where), from, result->more());
        return detail::future_of(std::move(result), std::move(operation));
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

private:
    friend detail::Access;

    explicit ProcessSet(std::shared_ptr<detail::SetHandle> handle) noexcept : handle_(std::move(handle)) {}

    /// The other members count on the call that has run out of memory, so this fails the set, and throws its error.
    [[noreturn]] void fail_for_memory() const;

    Future<> start(const Call& call) const;

    Future<> start(Call call, const Call::More& more) const {
        call.more = &more;
        return start(call);
    }

    template <class AnyOptions, class In, class Out>
    Future<> start(Kind kind, const AnyOptions& options, Where where, In& in, Out& out) const {
        return start(Call(kind, options, where, detail::view_of(in), detail::view_of(out)));
    }

    template <class AnyOptions, class In, class Out, class C>
    Future<> start_combined(Kind kind, const AnyOptions& options, Where where, In& in, Out& out, C combine,
                            Call::More more = {}) const try {
        const auto held = detail::hold_combine<detail::ElementOf<In&>>(std::move(combine));
        more.combine = &held;
        return start(Call(kind, options, where, detail::view_of(in), detail::view_of(out)), more);
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    template <class Ins>
    Future<> start_from_parts(Call call, Ins& ins, Call::More more = {}) const try {
        const detail::GroupViews parts(ins);
        call.input = parts.first();
        more.input_parts = parts.get();
        return start(call, more);
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    template <class Outs>
    Future<> start_into_parts(Call call, Outs& outs) const try {
        const detail::GroupViews parts(outs);
        call.output = parts.first();
        return start(call, {.output_parts = parts.get()});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    Future<> start_message(Call call, int peer) const {
        call.root = peer;
        return start(call);
    }

    Future<> start_message(Call call, int peer, const Call::More& more) const {
        call.root = peer;
        return start(call, more);
    }

    template <class In>
    Future<detail::RaggedOf<In>> start_ragged(const Call& call, Call::More more) const try {
        auto result = std::make_unique<detail::RaggedResult<detail::RaggedOf<In>>>();
        more.sink = result.get();
        Future<> operation = start(call, more);
        return detail::future_of(std::move(result), std::move(operation));
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    template <class Ins, class Outs>
    Future<> start_grouped(const Call& call, Ins& ins, Outs& outs) const try {
        return start(call, {.inputs = detail::GroupViews(ins).get(), .outputs = detail::GroupViews(outs).get()});
    } catch (const std::bad_alloc&) {
        fail_for_memory();
    }

    Future<ProcessSet> start_split(Call call, int color, bool is_key_negative, std::uint64_t key) const;
    Future<ProcessSet> start_reconfiguration(const Call& call) const;
    Future<bool> start_vote(Call call, bool vote) const;

    std::shared_ptr<detail::SetHandle> handle_;
};

}  // namespace tutti
