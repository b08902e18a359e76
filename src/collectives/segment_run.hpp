#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "collectives/engine.hpp"
#include "collectives/pass.hpp"

namespace tutti::detail {

/// What the segments of a pass have in common.
struct Plan {
    const Pass* pass = nullptr;
    const Schedule* schedule = nullptr;
    std::span<const int> members;  ///< World ranks, by rank in the set.
    Envelope envelope;
    std::size_t segment_length = 0;  ///< Elements in a stretch or a slice.
    std::size_t segment_count = 0;
};

/// Takes one segment through the rounds of a schedule.
class SegmentRun final : Resumable, TransferOwner {
public:
    class Listener {
    public:
        /// Either may start the run again or cancel it.
        virtual void on_segment_done(SegmentRun& run) = 0;
        virtual void on_segment_snag(const Snag& snag) = 0;

    protected:
        ~Listener() = default;
    };

    SegmentRun(Engine& engine, const Plan& plan, Listener& listener) noexcept
        : engine_(engine), plan_(plan), listener_(listener) {}
    SegmentRun(const SegmentRun&) = delete;
    ~SegmentRun() { cancel(); }

    /// Takes effect when the engine next resumes what is ready.
    void start(std::size_t segment);

    std::size_t segment() const noexcept { return segment_; }

    /// Lets go of the buffers and the scratch memory.
    void cancel() noexcept;

    /// Adds the world ranks with which a transfer is under way.
    void list_peers(std::vector<int>& peers) const;

private:
    void resume() override;
    void on_finished(const Transfer& transfer) noexcept override;
    void on_snag(const Snag& snag) noexcept override;

    void lay_out_scratch();
    void begin_round();
    void perform(const Step& step);
    void perform(const Step& step, Chunks chunks);
    Transfer& new_transfer(const Step& step, Chunks chunks, const std::byte* from, std::byte* to, std::size_t count);
    void post(Transfer& transfer, bool is_send);

    bool has_two_layouts() const noexcept { return plan_.pass->collective == Collective::alltoall; }
    std::byte* scratch_address(Place place, Chunks chunks) const noexcept;

    std::size_t value_size(Form form) const noexcept {
        return form == Form::element ? plan_.pass->element_size : plan_.pass->partial_size;
    }

    Engine& engine_;
    const Plan& plan_;
    Listener& listener_;

    std::size_t segment_ = 0;
    Layout in_;
    Layout out_;  // differs only in an alltoall
    BlockPool::Block scratch_;
    std::vector<std::size_t> plane_offsets_;

    std::size_t next_round_ = 0;
    std::span<const Step> unfolded_;   // the rest of this round, from the next fold on
    std::vector<Transfer> transfers_;  // grows only between rounds, so that none moves while it is posted
    std::size_t posted_ = 0;           // in this round
    int in_flight_ = 0;
    int folds_in_flight_ = 0;
    std::optional<Snag> snag_;
};

}  // namespace tutti::detail
