#pragma once

#include <optional>
#include <vector>

#include "actors/sets/rank_state.hpp"
#include "control.hpp"
#include "program.hpp"

namespace tutti::detail::simulation {

/// One process: it drives a real `RankState` as `Process` and its progress thread do, a turn at a time.
class Node final : Driver {
public:
    Node(Job& job, int rank);
    ~Node();

    void start();
    void end();
    void set_frozen(bool is_frozen);
    bool is_running() const { return stage_ != Stage::unborn && stage_ != Stage::ended; }

    /// Gives it a turn.
    void wake(Time time);

    Server& standby() { return control_.standby(); }
    bool has_started() const { return rank_state_.has_value(); }

private:
    enum class Stage : std::uint8_t { unborn, joining, working, delivering, signing_off, ended };

    void tell_coordinator(const Message& message) noexcept override;
    void finish(Completion& completion) noexcept override;
    void connect_newcomers(const Reconfigured& admission) override;

    void take_turn();
    void hear(const Message& message);
    void come_in(const Reconfigured& world);
    bool tick();
    void leave();
    void locate(int other);

    Job& job_;
    int rank_;
    Random random_;
    Stage stage_ = Stage::unborn;
    bool is_frozen_ = false;
    Control control_;
    std::vector<Message> inbox_;
    std::vector<Locality> ranks_;
    std::optional<RankState> rank_state_;
    std::optional<Program> program_;

    Time next_tick_ = never;
    Time last_tick_{};
    Time run_time_{};
    Time leave_deadline_{};  // while it leaves
};

}  // namespace tutti::detail::simulation
