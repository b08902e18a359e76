#pragma once

#include <tutti/train/checkpoint.hpp>

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "train/trainer/announcements.hpp"
#include "train/trainer/parameter_entry.hpp"

namespace tutti::train::detail {

/// The outer optimiser of local SGD. The weights of the shared parameters count as one row, which is cut into
/// fragments. Its state is in host memory.
///
/// A fragment goes through three stages, and only one is under way at a time. `send` starts the sum of the members'
/// changes. `receive` awaits the sum and moves the shared weights. `apply` gives the member those weights, plus what
/// its own steps have changed since `send`. So the result does not depend on when `receive` is called.
class OuterSteps {
public:
    OuterSteps(const Strategy& strategy, std::deque<ParameterEntry>& entries, Announcements& announcements);

    /// While it lives, `resume_at` can tell whether a checkpoint has brought an outer optimiser's state.
    class Loading {
    public:
        explicit Loading(std::optional<OuterSteps>& outer) noexcept : outer_(outer) {
            if (outer_) outer_->has_state_[0] = 0;
        }
        Loading(const Loading&) = delete;

        ~Loading() {
            if (outer_) outer_->has_state_[0] = 1;
        }

    private:
        std::optional<OuterSteps>& outer_;
    };

    /// Begins without momentum if the checkpoint had none.
    void resume_at(std::int64_t steps);

    /// The members have the same weights, which become the shared ones. A period begins after `steps`.
    void restart(std::int64_t steps);

    /// Before this member changes its weights, or joins. Right after a restart it takes the shared weights again, since
    /// the program may have set its own.
    void begin_step(std::int64_t steps);

    /// Of the next fragment's shared weights, which must be the same on all members.
    std::uint64_t digest() const noexcept;

    /// This member has made step `steps` with data of its own.
    void count_step(std::int64_t steps) noexcept { own_[last_own_step] = steps; }

    /// Whether this member has made a step since the next fragment was last sent.
    bool has_unsent_steps() const noexcept;

    bool is_send_due(std::int64_t steps) const noexcept { return steps >= next_send(); }
    bool is_apply_due(std::int64_t steps) const noexcept { return steps >= own_[sent_step] + strategy_.delay; }

    /// A collective, at `steps`. It waits for nothing.
    void send(std::int64_t steps);

    /// These do nothing unless a fragment is at their stage. An announcement must have started with `send`.
    Task<> receive();
    void apply();

    void add_to(Checkpoint& checkpoint);

private:
    /// Calls `visit(entry, weights, floats)` for each part of a parameter that lies in the row from `begin` on.
    template <class Visit>
    void for_each_part(std::size_t begin, std::span<float> row, Visit visit) const;

    void read_weights(std::size_t begin, std::span<float> to) const;
    void write_weights(std::size_t begin, std::span<float> from) const;
    std::int64_t next_send() const noexcept;
    Share next_elements() const noexcept;

    enum : std::uint8_t { last_restart, period_start, next_fragment };
    enum : std::uint8_t { last_own_step, sent_step, sent_begin, sent_count };

    const Strategy& strategy_;
    Announcements& announcements_;
    std::vector<ParameterEntry*> entries_;

    // Arrays, for the checkpoint.
    std::array<std::uint8_t, 1> has_state_{1};
    std::array<std::int64_t, 3> schedule_{};
    std::array<std::int64_t, 4> own_{};
    std::vector<float> shared_;
    std::vector<float> momentum_;
    std::vector<float> residual_;    // empty unless it quantizes
    std::vector<float> correction_;  // the fragment's own weights at `send`, then the new shared weights less those

    std::vector<float> changes_;  // of the fragment
    Future<> summed_;
};

}  // namespace tutti::train::detail
