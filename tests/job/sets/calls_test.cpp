// Shapes, bad arguments and disagreements. It takes at least four ranks.
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>

#include "job/sets/numbers.hpp"
#include "support/job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

using Sizes = std::vector<std::size_t>;

/// Runs calls that must fail, each on a fresh set. The last rank is the odd one.
struct Trial : Job {
    static constexpr int untouched = -1;

    std::span<int> in(std::size_t count) { return std::span(input).first(count); }

    std::span<int> out(std::size_t count) {
        offered = count;
        return std::span(output).subspan(margin, count);
    }

    /// One for each member, and `last` for the last.
    Sizes ones(std::size_t last = 1) const {
        Sizes sizes(n - 1, 1);
        sizes.push_back(last);
        return sizes;
    }

    /// `call` fails on every member, at the latest in the barrier after it, and writes nothing outside `out`.
    void check_fails(Errc code, std::initializer_list<std::string_view> parts, const std::function<void()>& call) {
        INFO(std::string(*parts.begin()));
        set = world.duplicate();
        std::ranges::fill(output, untouched);
        offered = 0;
        const Error error = error_of([&] {
            call();
            set.barrier().get();
        });
        check_error(error, code, parts);
        check_error(error, code, {"calls_test.cpp:"});
        CHECK(error.ranks() == std::vector{last});
        std::ranges::fill(out(offered), untouched);
        CHECK(std::ranges::count(output, untouched) == std::ssize(output));
    }

    void refused(std::string_view part, const std::function<void()>& call) {
        check_fails(Errc::invalid_argument, {part}, call);
    }

    void mismatched(std::initializer_list<std::string_view> parts, const std::function<void()>& call) {
        check_fails(Errc::mismatch, parts, call);
    }

    static constexpr std::size_t margin = 64;

    const bool odd = is_last();
    const int last = size - 1;
    const std::size_t n = size;
    ProcessSet set = world;
    std::vector<int> input = std::vector(512, 1);
    std::vector<int> output = std::vector(512, untouched);
    std::size_t offered = 0;
};

}  // namespace

// Shapes.

TEST_CASE_FIXTURE(Trial, "reduce_scatter deals whole rows, the first ranks getting one more") {
    for (const std::size_t rows : {n + 1, std::size_t{2}}) {
        const std::vector<int> matrix = counting(rows * 6);
        const Share share = world.share_of(rows);
        CHECK(share.count == rows / n + (static_cast<std::size_t>(rank) < rows % n ? 1 : 0));
        std::vector<int> mine(share.count * 6);
        world.reduce_scatter(shaped(matrix, rows, 2, 3), mine, {.op = Op::max}).get();
        CHECK(mine == counting(share.count * 6, static_cast<int>(share.offset * 6)));
    }
}

TEST_CASE_FIXTURE(Trial, "ragged operations count in rows, on the even and the odd ranks at once") {
    const ProcessSet half = world.split(rank % 2).get();
    const std::size_t rows = rank + 1;
    Ragged<int> expected;
    for (const int member : half.members()) {
        expected.counts.push_back(member + 1);
        expected.values.insert(expected.values.end(), 3 * expected.counts.back(), member);
    }
    const std::vector mine(rows * 3, rank);
    const std::vector for_all(rows * 3 * half.size(), rank);
    const Sizes splits(half.size(), rows);
    const auto all_rows = shaped(for_all, rows * half.size(), 3);
    for (const Ragged<int>& got :
         {half.allgather_ragged(shaped(mine, rows, 3)).get(), half.alltoall_ragged(all_rows, splits).get()}) {
        CHECK(got.counts == expected.counts);
        CHECK(got.values == expected.values);
    }
    std::vector<int> gathered(expected.values.size());
    std::vector<int> dealt(expected.values.size());
    half.allgather_ragged(shaped(mine, rows, 3), gathered, expected.counts).get();
    half.alltoall_ragged(all_rows, splits, dealt, expected.counts).get();
    CHECK(gathered == expected.values);
    CHECK(dealt == expected.values);
}

TEST_CASE_FIXTURE(Trial, "a shape of one extent is the same as none") {
    std::array data{1, 2};
    world.allreduce(odd ? Buffer(shaped(data, 2)) : Buffer(data)).get();
    CHECK(data[1] == 2 * size);
}

TEST_CASE_FIXTURE(Trial, "a shape must fit its buffer") {
    refused("6 elements with the shape 2x4", [&] { set.allreduce(shaped(out(6), 2, odd ? 4 : 3)).get(); });
    refused("overflows", [&] { set.allreduce(shaped(out(0), odd ? 1ULL << 63 : 0, 2)).get(); });
    refused("overflows", [&] { set.allreduce(shaped(out(6), odd ? -2 : 2, odd ? -3 : 3)).get(); });
    refused("shape with the output alone", [&] { set.allreduce(in(6), odd ? shaped(out(6), 2, 3) : out(6)).get(); });
    check_error(error_of([] { (void)Shape(Sizes()); }), Errc::invalid_argument, {"1 to 8 extents"});
    check_error(error_of([] { (void)Shape(Sizes(9, 1)); }), Errc::invalid_argument, {"1 to 8 extents"});
}

// Bad arguments.

TEST_CASE_FIXTURE(Trial, "a buffer of the wrong size is refused") {
    for (const int excess : {-1, 1}) {
        const auto wrong = [&](std::size_t count) { return odd ? count + excess : count; };
        refused("passed an output of", [&] { set.reduce(in(4), out(wrong(4)), {.root = last}).get(); });
        refused("passed an output of", [&] { set.reduce_scatter(in(2 * n), out(wrong(2))).get(); });
        refused("passed an output of", [&] { set.allgather(in(2), out(wrong(2 * n))).get(); });
        refused("passed an output of", [&] { set.gather(in(2), out(wrong(2 * n)), {.root = last}).get(); });
        refused("passed an input of", [&] { set.scatter(in(wrong(2 * n)), out(2), {.root = last}).get(); });
        refused("passed an output of", [&] { set.alltoall(in(n), out(wrong(n))).get(); });
        refused("passed an output of", [&] { set.allgather_ragged(in(1), out(wrong(n)), ones()).get(); });
        refused("passed an output of", [&] { set.alltoall_ragged(in(n), ones(), out(wrong(n)), ones()).get(); });
        refused("output of", [&] { set.allgather_grouped(group(in(1)), group(out(wrong(n)))).get(); });
    }
}

TEST_CASE_FIXTURE(Trial, "alltoall refuses rows that do not divide") {
    refused("do not divide", [&] { set.alltoall(in(odd ? n + 1 : n), out(odd ? n + 1 : n)).get(); });
    refused("1 rows", [&] { set.alltoall(shaped(in(n), odd ? 1 : n, odd ? n : 1), out(n)).get(); });
}

TEST_CASE_FIXTURE(Trial, "splits and counts of the wrong length or sum are refused") {
    const auto with_splits = [&](const Sizes& bad) {
        return [this, bad] { set.alltoall_ragged(in(n), odd ? bad : ones()).get(); };
    };
    refused("splits with 0 entries", with_splits({}));
    refused("splits with 9 entries", with_splits(Sizes(9)));
    refused("splits that add up to " + std::to_string(n + 1), with_splits(ones(2)));
    refused("splits that add up to " + std::to_string(n - 1), with_splits(ones(0)));
    refused("splits with the negative entry -1", [&] {
        std::vector splits(n, 1);
        splits.front() = odd ? -1 : 1;
        splits.back() = odd ? 3 : 1;
        set.alltoall_ragged(in(n), splits).get();
    });
    refused("counts with 1 entries", [&] { set.allgather_ragged(in(1), out(n), odd ? Sizes{n} : ones()).get(); });
    refused("counts that give it 1 rows", [&] { set.allgather_ragged(in(odd ? 2 : 1), out(n), ones()).get(); });
    refused("counts that expect 2",
            [&] { set.alltoall_ragged(in(n), ones(), out(odd ? n + 1 : n), ones(odd ? 2 : 1)).get(); });
}

TEST_CASE_FIXTURE(Trial, "a size that overflows is refused") {
    const auto claiming = [&](std::size_t count) { return Buffer(input.data(), odd ? count : 1); };
    refused("input of 4611686018427387905", [&] { set.allgather(claiming((1ULL << 62) + 1), out(n)).get(); });
    refused("total over the set", [&] { set.allgather(claiming(1ULL << 54), out(n)).get(); });
    refused("no memory", [&] { set.allgather_ragged(claiming(SIZE_MAX)).get(); });
    refused("counts that add up", [&] { set.allgather_ragged(in(1), out(n), ones(odd ? PTRDIFF_MAX : 1)).get(); });
}

TEST_CASE_FIXTURE(Trial, "an op that does not apply is refused") {
    const auto floats = [](std::span<int> data) { return Buffer(data.data(), data.size(), ElementType::float32); };
    const auto op = [&](Op bad) { return ReductionOptions{.op = odd ? bad : Op::sum}; };
    refused("op bit_or for float32", [&] { set.reduce_scatter(floats(in(n)), floats(out(1)), op(Op::bit_or)).get(); });
    refused("op bit_xor for float32",
            [&] { set.allreduce_grouped(group(in(1), floats(out(1))), op(Op::bit_xor)).get(); });
    refused("op adasum", [&] { set.reduce_scatter(floats(in(n)), floats(out(1)), op(Op::adasum)).get(); });
    refused("opaque",
            [&] { set.allreduce(Buffer(out(1).data(), 4, odd ? ElementType::opaque : ElementType::uint8)).get(); });
}

TEST_CASE_FIXTURE(Trial, "buffers that overlap, groups of unequal length and absent roots are refused") {
    refused("overlap", [&] { set.allgather(odd ? out(n).first(1) : in(1), out(n)).get(); });
    refused("overlap", [&] { set.alltoall_ragged(odd ? out(n) : in(n), ones(), out(n), ones()).get(); });
    refused("buffers 0 and 1 overlap", [&] { set.allreduce_grouped(group(odd ? out(2) : in(2), out(2))).get(); });
    refused("outputs", [&] { set.allreduce_grouped(group(in(1)), std::vector(odd ? 0 : 1, out(1))).get(); });
    refused("root -1", [&] { set.broadcast_value(1, {.root = odd ? -1 : 0}).get(); });
    refused("root 99", [&] { set.gather(in(1), out(n), {.root = odd ? 99 : 0}).get(); });
}

// Disagreements.

TEST_CASE_FIXTURE(Trial, "members must agree on the element type and the shape, in every operation") {
    const std::size_t rows = n;
    const std::vector<std::function<void(const Buffer&, ElementType)>> calls{
        [&](const Buffer& data, ElementType) { set.allreduce(data).get(); },
        [&](const Buffer& data, ElementType) { set.broadcast(data).get(); },
        [&](const Buffer& data, ElementType) { set.alltoall(data, data).get(); },
        [&](const Buffer& data, ElementType) { set.allgather_ragged(data).get(); },
        [&](const Buffer& data, ElementType) { set.alltoall_ragged(data, ones()).get(); },
        [&](const Buffer& data, ElementType type) {
            set.allgather(data, Buffer(out(n * data.count()).data(), n * data.count(), type)).get();
        },
        [&](const Buffer& data, ElementType type) { set.reduce_scatter(data, Buffer(out(6).data(), 6, type)).get(); },
    };
    for (const auto& call : calls) {
        const auto with = [&](ElementType odd_type, const Sizes& odd_shape) {
            const ElementType type = odd ? odd_type : ElementType::int32;
            call(Buffer(input.data(), rows * 6, type, Shape(odd ? odd_shape : Sizes{rows, 2, 3})), type);
        };
        mismatched({"element type is int32", "uint32"}, [&] { with(ElementType::uint32, {rows, 2, 3}); });
        mismatched({"shape of a row is [2x3]", "[3x2]"}, [&] { with(ElementType::int32, {rows, 3, 2}); });
        mismatched({"shape of a row is [2x3]", "[6]"}, [&] { with(ElementType::int32, {rows, 6}); });
    }
}

TEST_CASE_FIXTURE(Trial, "members must agree on counts and roots") {
    const std::size_t count = odd ? 2 : 1;
    mismatched({"count is 3", "6"}, [&] { set.allreduce(shaped(out(3 * count), count, 3)).get(); });
    mismatched({"count is 1"}, [&] { set.allgather(in(count), out(n * count)).get(); });
    mismatched({"count is 1"}, [&] { set.gather(in(count), out(n)).get(); });
    mismatched({"count is 1"}, [&] { set.scatter(in(n), out(count)).get(); });
    mismatched({"count is"}, [&] { set.alltoall(in(n * count), out(n * count)).get(); });
    mismatched({"counts"}, [&] { set.allgather_ragged(in(count), out(n - 1 + count), ones(count)).get(); });
    mismatched({"root is 0"}, [&] { set.reduce(in(1), out(1), {.root = odd ? 1 : 0}).get(); });
    mismatched({"root is 0"}, [&] { set.broadcast_value(1, {.root = odd ? last : 0}).get(); });
}

TEST_CASE_FIXTURE(Trial, "splits must agree with the receiver's counts") {
    for (const std::size_t sent : {0, 2}) {
        Sizes splits = ones();
        if (odd) splits.front() = sent;
        mismatched({"splits of rank", "to rank 0, whose counts expect 1"},
                   [&] { set.alltoall_ragged(in(n - 1 + splits.front()), splits, out(n), ones()).get(); });
    }
}

TEST_CASE_FIXTURE(Trial, "members must agree on the buffers of a group") {
    const auto reduce_group = [&](std::vector<std::span<int>> buffers) { set.allreduce_grouped(buffers).get(); };
    mismatched({"number of buffers is 2"},
               [&] { reduce_group(odd ? std::vector{out(4)} : std::vector{in(2), out(2)}); });
    mismatched({"types and shapes"}, [&] { reduce_group({in(odd ? 1 : 2), out(odd ? 3 : 2)}); });
}

TEST_CASE_FIXTURE(Trial, "members must agree on the type of a value") {
    mismatched({"int32", "float32"}, [&] {
        if (odd) set.broadcast_value(1.0F).get();
        if (!odd) set.broadcast_value(1).get();
    });
    mismatched({"list<int32>", "list<float32>"}, [&] {
        if (odd) set.allgather_value(std::vector{1.0F}).get();
        if (!odd) set.allgather_value(std::vector{1}).get();
    });
    mismatched({"operation is all", "any"}, [&] { (odd ? set.any(true) : set.all(true)).get(); });
}

TEST_CASE_FIXTURE(Trial, "a name is compared, and may be used again while it is pending") {
    std::array barriers{world.barrier({.name = "saved"}), world.barrier({.name = "saved"})};
    for (Future<>& barrier : barriers) barrier.get();
    mismatched({R"(name is "saved")", R"("loaded")"}, [&] { set.barrier({.name = odd ? "loaded" : "saved"}).get(); });
    mismatched({R"(name is "saved")", "not given"}, [&] { set.barrier({.name = odd ? "" : "saved"}).get(); });
}
