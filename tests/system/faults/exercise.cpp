#include "exercise.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "rank.hpp"

namespace faults {

Words::Words(std::size_t count, Memory memory) : memory_(memory) {
    void* words = nullptr;
    if (memory == Memory::heap) words = new std::uint32_t[count];
    if (memory == Memory::mapped) words = tutti::MappedAllocator<std::uint32_t>().allocate(count);
    if (memory == Memory::own_pages)
        words =
            ::mmap(nullptr, count * sizeof(std::uint32_t), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(words != MAP_FAILED, "there is memory for a buffer");
    words_ = {static_cast<std::uint32_t*>(words), count};
    if (memory != Memory::own_pages) std::ranges::fill(words_, 0);
}

Words::~Words() {
    ::explicit_bzero(words_.data(), memory_ == Memory::own_pages ? 0 : words_.size_bytes());
    if (memory_ == Memory::heap) delete[] words_.data();
    if (memory_ == Memory::mapped) tutti::MappedAllocator<std::uint32_t>().deallocate(words_.data(), words_.size());
    if (memory_ == Memory::own_pages) ::munmap(words_.data(), words_.size_bytes());
}

Exercise::Exercise(const tutti::ProcessSet& set, const Plan& plan)
    : set_(set), plan_(plan), in_(plan.block * set.size(), plan.memory), out_(plan.block * set.size(), plan.memory) {
    Ramp ramp = input_of(set.rank());
    for (std::uint32_t& word : in_.all()) word = std::exchange(ramp.first, ramp.first + ramp.rise);
    start();
}

Exercise::Ramp Exercise::input_of(int rank) const noexcept {
    const auto odd = static_cast<std::uint32_t>(2 * set_.members()[rank] + 1);
    return {(plan_.salt + odd) * 0x9e3779b1U * odd, odd};
}

void Exercise::start() {
    const int rank = set_.rank();
    const int size = set_.size();
    const int root = static_cast<int>(plan_.salt % size);
    const std::size_t block = plan_.block;
    const auto timeout = plan_.timeout;
    const std::span<std::uint32_t> in = in_.all();
    const std::span<std::uint32_t> out = out_.all();
    Ramp sum;
    for (int member = 0; member < size; ++member) {
        sum.first += input_of(member).first;
        sum.rise += input_of(member).rise;
    }
    const auto expect_blocks = [&](std::size_t from) {
        for (int member = 0; member < size; ++member)
            expected_.push_back({out.subspan(member * block, block), input_of(member).from(from)});
    };

    switch (plan_.kind) {
    case Kind::alltoall:
        expect_blocks(rank * block);
        return futures_.push_back(set_.alltoall(in, out, {.timeout = timeout}));
    case Kind::allgather:
        expect_blocks(0);
        return futures_.push_back(set_.allgather(in.first(block), out, {.timeout = timeout}));
    case Kind::allreduce:
        expected_.push_back({in, sum});
        return futures_.push_back(set_.allreduce(in, {.timeout = timeout}));
    case Kind::broadcast:
        expected_.push_back({in, input_of(root)});
        return futures_.push_back(set_.broadcast(in, {.root = root, .timeout = timeout}));
    case Kind::reduce_scatter:
        expected_.push_back({out.first(block), sum.from(rank * block)});
        return futures_.push_back(set_.reduce_scatter(in, out.first(block), {.timeout = timeout}));
    case Kind::reduce:
        if (rank == root) expected_.push_back({out, sum});
        return futures_.push_back(set_.reduce(in, out, {.root = root, .timeout = timeout}));
    case Kind::gather:
        if (rank == root) expect_blocks(0);
        return futures_.push_back(set_.gather(in.first(block), out, {.root = root, .timeout = timeout}));
    case Kind::scatter:
        expected_.push_back({out.first(block), input_of(root).from(rank * block)});
        return futures_.push_back(set_.scatter(in, out.first(block), {.root = root, .timeout = timeout}));
    case Kind::ragged: {
        std::vector<std::size_t> counts;
        std::size_t total = 0;
        for (int member = 0; member < size; total += counts[member++])
            expected_.push_back({out.subspan(total, counts.emplace_back(block / (member + 1))), input_of(member)});
        return futures_.push_back(
            set_.allgather_ragged(in.first(counts[rank]), out.first(total), counts, {.timeout = timeout}));
    }
    case Kind::grouped: {
        const std::array group{in.first(5), in.subspan(5, 100), in.subspan(105)};
        expected_.push_back({in, sum});
        return futures_.push_back(set_.allreduce_grouped(group, {.timeout = timeout}));
    }
    case Kind::messages: {
        const int before = (rank + size - 1) % size;
        expected_.push_back({out, input_of(before)});
        futures_.push_back(set_.receive(out, before, {.timeout = timeout}));
        return futures_.push_back(set_.send(in, (rank + 1) % size, {.timeout = timeout}));
    }
    }
}

void Exercise::finish() {
    for (tutti::Future<>& future : futures_) future.get();
    check();
}

tutti::Task<> Exercise::finish_on_loop() {
    for (tutti::Future<>& future : futures_) co_await future;
    check();
}

void Exercise::drop() {
    futures_.clear();
    check();
}

void Exercise::check() const {
    for (auto [words, ramp] : expected_) {
        for (const std::uint32_t& word : words) {
            if (word == std::exchange(ramp.first, ramp.first + ramp.rise)) continue;
            fail("an operation of kind " + std::to_string(static_cast<int>(plan_.kind)) + " succeeded, with word " +
                 std::to_string(&word - words.data()) + " of a part wrong");
        }
    }
}

void exercise_all(const tutti::ProcessSet& set, std::uint32_t salt) {
    for (int kind = 0; kind < Exercise::kinds; ++kind)
        Exercise(set, {.kind = static_cast<Exercise::Kind>(kind),
                       .salt = salt + kind,
                       .memory = kind % 2 == 0 ? Memory::mapped : Memory::heap})
            .finish();
}

}  // namespace faults
