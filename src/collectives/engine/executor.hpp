#pragma once

#include <memory>
#include <vector>

#include "collectives/engine/planner.hpp"
#include "collectives/engine/segment_run.hpp"

namespace tutti::detail {

/// Once a rank's operations use so much scratch memory together, they keep as few segments in flight as they can.
inline constexpr std::size_t rank_scratch_bytes = 24 << 20;

/// Runs one lane's collectives, one at a time, with a few segments in flight. The segments are spread over the rails of
/// all the set's lanes, beginning with this lane's.
class Executor {
public:
    /// It is called only when the engine resumes what is ready, and may call the executor.
    class Listener {
    public:
        virtual void on_collective_done() = 0;

        /// The collective will never finish. It keeps its buffers until `cancel`.
        virtual void on_collective_error(const TransferError& error) = 0;

    protected:
        ~Listener() = default;
    };

    Executor(Engine& engine, const Membership& membership, int lane, Listener& listener) noexcept
        : engine_(engine),
          membership_(membership),
          listener_(listener),
          planner_(membership),
          lane_(lane),
          own_rail_(rail_of(0)) {}
    Executor(const Executor&) = delete;

    /// `arguments` and `envelope` must not move until the collective is done or cancelled.
    void start(const CollectiveArguments& arguments, const Envelope& envelope);

    /// For a collective of one segment, whose plan the caller keeps and has no scattered message. The first returns
    /// false if memory is short. See `SegmentRun`.
    bool make_room_for(const Plan& plan);
    bool try_at_once(const SegmentRun::Buffers& buffers, const Envelope& envelope, const Plan& plan);
    void go_on() noexcept;

    /// It is valid until the next call of this or of `start`.
    Segmentation segmentation_of(const CollectiveArguments& arguments);

    void cancel() noexcept;

    std::size_t lane() const noexcept { return lane_; }

    /// The world ranks with which a transfer is under way, ascending.
    std::vector<int> awaited_peers() const;

private:
    friend SegmentRun;

    std::size_t rail_of(std::size_t segment) const noexcept;
    std::size_t segments_in_flight(std::size_t scratch_bytes) const noexcept;
    void add_run();
    void start_planned(const CollectiveArguments& arguments);
    void start_whole(const CollectiveArguments& arguments, const Plan& plan);
    void start_segment(SegmentRun& run, std::size_t segment);
    void on_segment_done(SegmentRun& run);

    Engine& engine_;
    const Membership& membership_;
    Listener& listener_;
    Planner planner_;
    std::size_t lane_;
    std::size_t own_rail_;
    Segmentation segmentation_;
    const Envelope* envelope_ = nullptr;
    std::size_t width_ = 0;  // runs that the collective uses
    std::size_t running_ = 0;
    std::vector<std::unique_ptr<SegmentRun>> runs_;  // each takes one segment after another
};

}  // namespace tutti::detail
