#pragma once

#include <vector>

#include "scenario.hpp"

namespace tutti::detail::simulation {

using Words = std::vector<std::uint32_t>;

/// Fills the buffers that tutti has given back.
inline constexpr std::uint32_t poison = 0xdead'f00d;

/// One member's call for an action: its buffers, and the result by a plain reference.
class Work final : Sink {
public:
    /// `kind` is the action's, or that of one end of its message. `rank` is in the set.
    Work(const Action& action, Kind kind, int rank, int size, std::chrono::milliseconds timeout);
    Work(const Work&) = delete;

    const Call& call() const { return call_; }

    bool is_right() const;
    bool has_kept_its_input() const;

    /// Poisons the buffers.
    void retire();
    bool is_untouched() const;

private:
    struct Buffers {
        Words input;
        Words output;
        Words expected;
        Words original;  ///< Of `input`.
    };

    void* make_room(std::span<const std::size_t> counts, std::size_t bytes) override;
    void describe_message(const Action& action);
    void describe_ragged(const Action& action, int rank, int size);
    void describe_value_reduction();
    void divide_into_parts(const Action& action, int size);
    void add_buffers(const Action& action, Kind kind, int rank, int size);

    std::vector<Buffers> buffers_;
    std::vector<std::size_t> splits_;
    std::vector<std::size_t> counts_;
    std::vector<View> inputs_;
    std::vector<View> outputs_;
    std::vector<View> input_parts_;
    std::vector<View> output_parts_;
    HeldCombine combine_;
    Receipt receipt_;
    Received expected_receipt_{};
    Call::More more_;
    Call call_;
    bool has_right_counts_ = true;
};

}  // namespace tutti::detail::simulation
