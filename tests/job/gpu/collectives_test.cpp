// Every collective, with the buffers in every kind of place.
#include <deque>
#include <functional>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

using Numbers = std::vector<int>;

/// `count` of `rank`'s elements, from `first` on. No two stretches are alike.
Numbers numbers_of(int rank, std::size_t count, std::size_t first = 0) {
    Numbers numbers(count);
    std::iota(numbers.data(), numbers.data() + count, rank * 1'000'003 + static_cast<int>(first));
    return numbers;
}

Numbers sums_of(int size, std::size_t count, std::size_t first = 0) {
    Numbers sums(count);
    int sum = size * (size - 1) / 2 * 1'000'003 + size * static_cast<int>(first);
    for (int* at = sums.data(); at != sums.data() + count; ++at, sum += size) *at = sum;
    return sums;
}

Numbers joined(int size, const std::function<Numbers(int)>& part_of) {
    Numbers whole;
    for (int rank = 0; rank < size; ++rank) {
        const Numbers part = part_of(rank);
        whole.insert(whole.end(), part.begin(), part.end());
    }
    return whole;
}

/// One member's calls, on `count` elements or blocks of about that many.
struct Trial {
    Array<int> input(const Numbers& numbers) const { return {job, numbers, on_device}; }
    Array<int> output(std::size_t length) const { return {job, length, -1, on_device}; }

    void reductions() const {
        const auto in = input(numbers_of(rank, count));
        const auto out = output(count);
        set.allreduce(in.all(), out.all()).get();
        CHECK(is_same(out.read(), sums_of(size, count)));

        const auto at_root = output(rank == root ? count : 0);
        set.reduce(in.all(), at_root.all(), {.root = root}).get();
        CHECK(is_same(at_root.read(), sums_of(size, rank == root ? count : 0)));
        CHECK(is_same(in.read(), numbers_of(rank, count)));

        set.allreduce(in.all()).get();
        CHECK(is_same(in.read(), sums_of(size, count)));
    }

    void reduce_scatters() const {
        for (const std::size_t total : {count * size, count * size + size / 2}) {
            const Share share = set.share_of(total);
            const auto in = input(numbers_of(rank, total));
            const auto out = output(share.count);
            set.reduce_scatter(in.all(), out.all()).get();
            CHECK(is_same(out.read(), sums_of(size, share.count, share.offset)));

            set.reduce_scatter(in.all(), in.part(share.offset, share.count)).get();
            const Numbers all = in.read();
            const int* const own = all.data() + share.offset;
            CHECK(is_same(Numbers(own, own + share.count), sums_of(size, share.count, share.offset)));
        }
    }

    void rooted_moves() const {
        const auto data = input(numbers_of(rank, count));
        const auto whole = output(rank == root ? count * size : 0);
        set.gather(data.all(), whole.all(), {.root = root}).get();
        CHECK(is_same(whole.read(), rank == root ? everyones() : Numbers()));

        const auto back = input(Numbers(count, -1));
        set.scatter(whole.all(), back.all(), {.root = root}).get();
        CHECK(is_same(back.read(), numbers_of(rank, count)));

        set.broadcast(data.all(), {.root = root}).get();
        CHECK(is_same(data.read(), numbers_of(root, count)));
    }

    void allgathers() const {
        const auto in = input(numbers_of(rank, count));
        const auto out = output(count * size);
        set.allgather(in.all(), out.all()).get();
        CHECK(is_same(out.read(), everyones()));

        const auto whole = input(joined(size, [&](int from) { return numbers_of(from == rank ? rank : 77, count); }));
        set.allgather(whole.part(count * rank, count), whole.all()).get();
        CHECK(is_same(whole.read(), everyones()));
    }

    void alltoalls() const {
        const Numbers expected = joined(size, [&](int from) { return numbers_of(from, count, count * rank); });
        const auto in = input(numbers_of(rank, count * size));
        const auto out = output(count * size);
        set.alltoall(in.all(), out.all()).get();
        CHECK(is_same(out.read(), expected));

        set.alltoall(in.all(), rank == 0 ? out.all() : in.all()).get();  // members need not agree on being in place
        CHECK(is_same(rank == 0 ? out.read() : in.read(), expected));
    }

    void ragged_allgathers() const {
        std::vector<std::size_t> counts;
        for (int from = 0; from < size; ++from) counts.push_back(count * ((from + 1) % 3));
        const Numbers expected = joined(size, [&](int from) { return numbers_of(from, counts[from]); });
        const auto in = input(numbers_of(rank, counts[rank]));
        const auto out = output(expected.size());
        set.allgather_ragged(in.all(), out.all(), counts).get();
        CHECK(is_same(out.read(), expected));

        const Ragged<int> result = set.allgather_ragged(in.all()).get();
        CHECK(is_same(result.values, expected));
        CHECK(result.counts == counts);
    }

    void ragged_alltoalls() const {
        const auto split = [&](int from, int to) { return count * ((from * from + to + 1) % 3); };
        const auto offset = [&](int from, int to) {
            std::size_t sum = 0;
            for (int before = 0; before < to; ++before) sum += split(from, before);
            return sum;
        };
        std::vector<std::size_t> splits;
        std::vector<std::size_t> counts;
        for (int other = 0; other < size; ++other) {
            splits.push_back(split(rank, other));
            counts.push_back(split(other, rank));
        }
        const Numbers expected =
            joined(size, [&](int from) { return numbers_of(from, counts[from], offset(from, rank)); });
        const auto in = input(numbers_of(rank, offset(rank, size)));
        const auto out = output(expected.size());
        set.alltoall_ragged(in.all(), splits, out.all(), counts).get();
        CHECK(is_same(out.read(), expected));
        CHECK(is_same(set.alltoall_ragged(in.all(), splits).get().values, expected));
    }

    void rooted_ragged_moves() const {
        std::vector<std::size_t> counts;
        for (int other = 0; other < size; ++other) counts.push_back(count * ((other + 1) % 3));
        const Numbers all = joined(size, [&](int from) { return numbers_of(from, counts[from]); });
        const auto mine = input(numbers_of(rank, counts[rank]));
        const auto whole = output(all.size());
        set.gather_ragged(mine.all(), whole.all(), counts, {.root = root}).get();
        CHECK(is_same(whole.read(), rank == root ? all : Numbers(all.size(), -1)));

        const auto back = output(counts[rank]);
        set.scatter_ragged(whole.all(), back.all(), counts, {.root = root}).get();
        CHECK(is_same(back.read(), mine.read()));

        const auto terms = input(numbers_of(rank, all.size()));
        set.reduce_scatter_ragged(terms.all(), back.all(), counts).get();
        CHECK(is_same(back.read(), sums_of(size, counts[rank], std::reduce(counts.data(), &counts[rank]))));
    }

    void scans_and_combines() const {
        const auto in = input(numbers_of(rank, count));
        const auto out = output(count);
        set.exclusive_scan(in.all(), out.all(), std::plus<>()).get();
        CHECK(is_same(out.read(), rank == 0 ? Numbers(count, -1) : sums_of(rank, count)));
        set.exclusive_scan(in.all(), out.all()).get();
        CHECK(is_same(out.read(), sums_of(rank, count)));

        const Share share = set.share_of(count);
        const auto part = output(share.count);
        set.reduce_scatter(in.all(), part.all(), std::plus<>()).get();
        CHECK(is_same(part.read(), sums_of(size, share.count, share.offset)));
        set.scan(in.all(), in.all()).get();
        CHECK(is_same(in.read(), sums_of(rank + 1, count)));
    }

    void lists() const {
        lists_but_on(1);
        lists_but_on(-1);
    }

    /// The rank `exception` passes long buffers, and the others lists, in each call that allows that.
    void lists_but_on(int exception) const {
        std::deque<Array<int>> arrays;
        std::vector<Buffer> parts;
        for (int other = 0; other < size; ++other)
            parts.emplace_back(arrays.emplace_back(job, count, -1, on_device).all());
        const auto whole = output(count * size);
        const auto either = [&](auto call) { (rank == exception ? call(whole.all()) : call(parts)).get(); };
        const auto read = [&] {
            return rank == exception ? whole.read() : joined(size, [&](int at) { return arrays[at].read(); });
        };
        auto mine = input(numbers_of(rank, count));
        if (exception < 0 || is_mixed || !on_device) {
            either([&](const auto& all) { return set.allgather(mine.all(), all); });
            CHECK(is_same(read(), everyones()));

            Numbers multiples = numbers_of(rank, count);
            for (int& number : multiples) number *= size;
            either([&](const auto& all) { return set.reduce_scatter(all, mine.all()); });
            CHECK(is_same(mine.read(), multiples));
            either([&](const auto& all) {
                return set.reduce_scatter(all, mine.all(), [](int left, int) { return left; });
            });
            CHECK(is_same(mine.read(), numbers_of(rank, count)));
        } else {
            set.allgather(mine.all(), parts).get();
            set.allgather(mine.all(), whole.all()).get();
        }
        mine.write(Numbers(count, -1));
        either([&](const auto& all) { return set.scatter(all, mine.all(), {.root = root}); });
        CHECK(is_same(mine.read(), numbers_of(rank, count)));

        either([&](const auto& all) { return set.alltoall(all, all); });
        CHECK(is_same(read(), joined(size, [&](int) { return numbers_of(rank, count); })));
        either([&](const auto& all) { return set.gather(mine.all(), all, {.root = root}); });
        if (rank == root) CHECK(is_same(read(), everyones()));
    }

    void groups() const {
        const auto first = input(numbers_of(rank, count));
        const Array<double> second(job, 3, rank + 1, on_device);
        const auto gathered = output(count * size);
        const Array<double> gathered_second(job, 3 * size, -1, on_device);
        set.allgather_grouped(group(first.all(), second.all()), group(gathered.all(), gathered_second.all())).get();
        CHECK(is_same(gathered.read(), everyones()));
        CHECK(gathered_second.read().back() == size);

        const Share share = set.share_of(count);
        const auto part = output(share.count);
        const Array<double> second_part(job, set.share_of(3).count, -1, on_device);
        set.reduce_scatter_grouped(group(first.all(), second.all()), group(part.all(), second_part.all())).get();
        CHECK(is_same(part.read(), sums_of(size, share.count, share.offset)));
        CHECK(second_part.read() == std::vector<double>(set.share_of(3).count, job.triangle()));

        set.allreduce_grouped(group(first.all(), second.all())).get();
        CHECK(is_same(first.read(), sums_of(size, count)));
        CHECK(second.read() == std::vector<double>(3, job.triangle()));
    }

    Numbers everyones() const {
        return joined(size, [&](int from) { return numbers_of(from, count); });
    }

    const GpuJob& job;
    ProcessSet set;
    bool on_device = true;
    bool is_mixed = false;  ///< A member has no device.
    std::size_t count = 0;
    int rank = set.rank();
    int size = set.size();
    int root = size - 1;
};

/// The longest counts make more segments than are in flight at once.
void try_all(Trial trial, bool with_long_ones = false) {
    for (const std::size_t count : {0, 1, 20'001}) {
        INFO("count ", count);
        trial.count = count;
        trial.root = (trial.root + 1) % trial.size;
        for (const auto call : {&Trial::reductions, &Trial::reduce_scatters, &Trial::rooted_moves, &Trial::allgathers,
                                &Trial::alltoalls, &Trial::ragged_allgathers, &Trial::ragged_alltoalls, &Trial::groups,
                                &Trial::rooted_ragged_moves, &Trial::scans_and_combines, &Trial::lists})
            (trial.*call)();
    }
    if (!with_long_ones) return;
    trial.count = 2'700'001;
    trial.reductions();
    trial.count = 600'001;
    for (const auto call :
         {&Trial::reduce_scatters, &Trial::rooted_moves, &Trial::allgathers, &Trial::ragged_alltoalls})
        (trial.*call)();
}

}  // namespace

TEST_CASE("all members have device buffers") {
    const GpuJob job;
    try_all({job, job.world}, true);
}

TEST_CASE("a set that has taken device buffers still takes host buffers from all members") {
    const GpuJob job;
    job.warm_up(job.world);
    try_all({job, job.world, false});
}

TEST_CASE("the members on every second host have a device") {
    for (const int parity : {0, 1}) {
        const GpuJob job({.gpu = launched_host() % 2 == parity});
        SKIP_IF(job.world.host_count() == 1);
        try_all({job, job.world, true, true}, parity == 0);
    }
}

TEST_CASE("one member has no device, and so the others pass what they like") {
    SKIP_IF(launched_size() == 1);
    const GpuJob job({.gpu = launched_rank() != 0});
    try_all({job, job.world, true, true}, job.world.host_count() == 1);
    if (job.size <= 3) try_all({job, job.world, job.rank % 2 == 0, true});
}

TEST_CASE("the other calls take segments too, if they are too long to be copied to the host whole") {
    SKIP_IF(launched_size() == 1 || launched_size() > 3);
    const GpuJob job({.gpu = launched_rank() != 0});
    const Trial trial{job, job.world, true, true, 530'000U / job.size};
    trial.alltoalls();
    trial.groups();
    trial.lists_but_on(1);
}

TEST_CASE("device buffers can have a shape, an erased type, or a type that is no number") {
    const GpuJob job;
    const std::size_t rows = job.size + 1;
    const Array<int> matrix(job, numbers_of(job.rank, rows * 3));
    const Share share = job.world.share_of(rows);
    const Array<int> own_rows(job, share.count * 3, -1);
    job.world
        .reduce_scatter(shaped(backend::Span<const int>(matrix.span()), rows, 3), own_rows.erased(ElementType::int32))
        .get();
    CHECK(is_same(own_rows.read(), sums_of(job.size, share.count * 3, share.offset * 3)));

    using Triple = std::array<char, 3>;
    const Array<Triple> mine(job, 5, {'a', 'b', static_cast<char>(job.rank)});
    const Array<Triple> all(job, 5 * job.size, {});
    job.world.allgather(mine.span(), all.span()).get();
    CHECK(all.read().back() == Triple{'a', 'b', static_cast<char>(job.size - 1)});
}
