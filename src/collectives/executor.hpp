#pragma once

#include <memory>
#include <vector>

#include "collectives/membership.hpp"
#include "collectives/segment_run.hpp"

namespace tutti::detail {

/// Runs one pass at a time: picks its schedule, cuts it into segments, and keeps a few of them in flight.
class Executor final : SegmentRun::Listener {
public:
    /// It is called only when the engine resumes what is ready, and may call the executor.
    class Listener {
    public:
        virtual void on_pass_done() = 0;

        /// The pass will never be done. It keeps its buffers until `cancel`.
        virtual void on_pass_snag(const Snag& snag) = 0;

    protected:
        ~Listener() = default;
    };

    Executor(Engine& engine, const Membership& membership, Listener& listener) noexcept
        : engine_(engine), membership_(membership), listener_(listener) {}
    Executor(const Executor&) = delete;

    /// `pass` stays where it is until it is done or cancelled.
    void start(const Pass& pass, const Envelope& envelope);

    void cancel() noexcept;

    /// The world ranks with which a transfer is under way, ascending.
    std::vector<int> awaited_peers() const;

private:
    struct CachedSchedule {
        const Algorithm* algorithm;
        int root;
        bool in_place;
        Schedule schedule;
    };

    void on_segment_done(SegmentRun& run) override;
    void on_segment_snag(const Snag& snag) override { listener_.on_pass_snag(snag); }

    const Schedule& schedule_for(const Pass& pass);

    Engine& engine_;
    const Membership& membership_;
    Listener& listener_;
    std::vector<CachedSchedule> schedules_;
    Plan plan_;
    std::size_t running_ = 0;
    std::vector<std::unique_ptr<SegmentRun>> runs_;
};

}  // namespace tutti::detail
