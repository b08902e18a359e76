#pragma once

#include <tutti/tutti.hpp>

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

namespace faults {

enum class Memory : std::uint8_t { heap, own_pages, mapped };

/// A buffer that is useless to anyone as soon as it is destroyed: it is wiped and freed, or unmapped.
class Words {
public:
    Words(std::size_t count, Memory memory);
    Words(const Words&) = delete;
    Words& operator=(const Words&) = delete;
    ~Words();

    std::span<std::uint32_t> all() const noexcept { return words_; }

private:
    std::span<std::uint32_t> words_;
    Memory memory_;
};

/// An operation that has started, with its buffers and the result that it must give.
class Exercise {
public:
    enum class Kind : std::uint8_t {
        alltoall,
        allgather,
        allreduce,
        broadcast,
        reduce_scatter,
        reduce,
        gather,
        scatter,
        ragged,
        grouped,
        messages
    };
    static constexpr int kinds = static_cast<int>(Kind::messages) + 1;

    struct Plan {
        Kind kind = Kind::allreduce;
        std::size_t block = 50'000;  ///< Words for each member. From 32,768 on, blocks are lent.
        std::uint32_t salt = 0;      ///< Chooses the data and the root.
        Memory memory = Memory::heap;
        std::chrono::milliseconds timeout{};
    };

    Exercise(const tutti::ProcessSet& set, const Plan& plan);

    /// Waits, and checks every word. Throws the operation's error.
    void finish();
    tutti::Task<> finish_on_loop();

    /// Destroys the futures without a look at them, and checks every word.
    void drop();

private:
    /// Words that rise evenly, as each member's input does, and so any sum of inputs.
    struct Ramp {
        std::uint32_t first = 0;
        std::uint32_t rise = 0;

        Ramp from(std::size_t index) const noexcept { return {first + rise * static_cast<std::uint32_t>(index), rise}; }
    };

    struct Part {
        std::span<const std::uint32_t> words;
        Ramp ramp;
    };

    Ramp input_of(int rank) const noexcept;
    void start();
    void check() const;

    tutti::ProcessSet set_;
    Plan plan_;
    Words in_;
    Words out_;
    std::vector<Part> expected_;
    std::vector<tutti::Future<>> futures_;  // destroyed before the buffers
};

/// One checked operation of each kind.
void exercise_all(const tutti::ProcessSet& set, std::uint32_t salt = 0);

}  // namespace faults
