#include "job/properties/expectation.hpp"

#include <algorithm>

#include "job/properties/values.hpp"
#include "support/kernel_reference.hpp"

namespace tutti::test {

namespace {

using enum detail::Collective;

Bytes composed(std::span<const Bytes> patterns) {
    Bytes result = patterns.front();
    for (const Bytes& next : patterns.subspan(1)) {
        const Bytes before = result;
        compose_triples.function(nullptr, result.data(), before.data(), next.data(), next.size() / sizeof(Triple));
    }
    return result;
}

class Reference {
public:
    Reference(const Case& call, const Item& item) : call_(call), item_(item) {}

    std::size_t input_rows(int rank) const {
        const auto collective = call_.operation.collective;
        const bool is_dealt = collective == alltoall || collective == scatter ||
                              (collective == reduce_scatter && call_.operation.is_ragged());
        if (is_dealt) return rows_before(rank, call_.size());
        return block_rows(rank, rank);
    }

    Contents input(int rank) const { return {pattern(rank), bytes(input_rows(rank))}; }

    /// Of the ranks below `end`.
    Contents reduced(int end) const {
        const RootReductionOptions& options = call_.options;
        const std::size_t size = bytes(input_rows(0));
        if (end == 0)
            return call_.combines ? input(0) : Contents(detail::reference_identity(item_.type, options.op), size);
        std::vector<Bytes> patterns;
        patterns.reserve(end);
        for (int rank = 0; rank < end; ++rank) patterns.push_back(pattern(rank));
        if (call_.combines) return {composed(patterns), size};
        const detail::Arithmetic arithmetic{item_.type, options.op, options.prescale, options.postscale, end};
        return {detail::reference_result(arithmetic, patterns), size};
    }

    /// Where the share of `rank` begins. Unless there are splits, the first ranks get one row more.
    std::size_t share_offset(std::size_t rank) const {
        if (!call_.splits.empty()) return bytes(rows_before(0, static_cast<int>(rank)));
        const std::size_t members = call_.members.size();
        return bytes(item_.rows / members * rank + std::min(rank, item_.rows % members));
    }

    /// The inputs of the ranks below `end`.
    Contents gathered(int end) const {
        Contents all;
        for (int from = 0; from < end; ++from) all += input(from);
        return all;
    }

    Contents block(int from, int to) const {
        return input(from).slice(bytes(rows_before(from, to)), bytes(block_rows(from, to)));
    }

    Contents blocks_for(int to) const {
        Contents all;
        for (int from = 0; from < call_.size(); ++from) all += block(from, to);
        return all;
    }

    std::size_t bytes(std::size_t rows) const { return rows * item_.row_bytes(); }

    std::size_t block_rows(int from, int to) const {
        return call_.splits.empty() ? item_.rows : call_.splits[from][to];
    }

    std::size_t rows_before(int from, int to) const {
        std::size_t rows = 0;
        for (int earlier = 0; earlier < to; ++earlier) rows += block_rows(from, earlier);
        return rows;
    }

private:
    Bytes pattern(int rank) const {
        Random random(item_.seed + static_cast<std::uint64_t>(rank));
        const std::size_t count = std::min(input_rows(rank) * item_.row_length(), period);
        return exact_values(random, item_.type, call_.options.op, count);
    }

    const Case& call_;
    const Item& item_;
};

}  // namespace

Expectation expectation_of(const Case& call, const Item& item, int rank) {
    const Reference reference(call, item);
    const int root = call.options.root;
    Expectation expected{reference.input_rows(rank), reference.input(rank)};
    switch (call.operation.collective) {
    case barrier: break;
    case broadcast:
        if (rank != root) expected.input = {};
        expected.output = reference.input(root);
        break;
    case reduce:
        if (rank != root) break;
        [[fallthrough]];
    case allreduce: expected.output = reference.reduced(call.size()); break;
    case scan: expected.output = reference.reduced(rank + 1); break;
    case exclusive_scan:
        expected.output = reference.reduced(rank);
        expected.keeps_output = call.combines && rank == 0;
        break;
    case reduce_scatter:
        expected.own_offset = reference.share_offset(rank);
        expected.output = reference.reduced(call.size())
                              .slice(expected.own_offset, reference.share_offset(rank + 1) - expected.own_offset);
        break;
    case gather:
        if (rank != root) break;
        [[fallthrough]];
    case allgather:
        expected.output = reference.gathered(call.size());
        expected.own_offset = reference.gathered(rank).size();
        break;
    case scatter:
        if (rank == root) expected.own_offset = reference.bytes(reference.rows_before(root, root));
        if (rank != root) expected.input = {};
        if (rank != root) expected.rows = 0;
        if (call.operation.variant != Variant::ragged) expected.rows = reference.block_rows(root, rank);
        expected.output = reference.block(root, rank);
        break;
    case alltoall: expected.output = reference.blocks_for(rank); break;
    }
    return expected;
}

}  // namespace tutti::test
