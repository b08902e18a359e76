// What a seed stands for: a job, its network, its program and what goes wrong.
#pragma once

#include <tutti/detail/call.hpp>

#include <optional>
#include <string>
#include <vector>

#include "bootstrap/settings.hpp"
#include "control/messages.hpp"
#include "timeline.hpp"

namespace tutti::detail::simulation {

inline constexpr SetId first_set = 1;

enum class Disruption : std::uint8_t {
    // Nobody may see an error in these.
    none,
    slow_rank,
    short_freeze,

    mismatch,
    bad_argument,
    abort,
    timeout,
    early_leave,
    death,
    two_deaths,
    death_in_shrink,
    replacement,
    long_freeze,
    freeze_in_shrink,  ///< After a death.
    host_cut_off,
    coordinator_cut_off,
    hosts_partitioned,
    pair_partitioned,
    first_host_death,  ///< With its launcher.
    several_faults,    ///< Deaths, freezes and partitions, which may heal. Any rank may be lost, or all.
};

enum class CoordinatorIn : std::uint8_t {
    launcher,  ///< On a host of its own. The job ends with it.
    rank_zero,
    first_hosts_launcher,
};

/// One operation of all members of a set. A `Kind::send` is a message from `root` to `receiver`.
struct Action {
    Kind kind = Kind::barrier;
    int set = 0;  ///< Indexes `Workload::sets`.
    std::size_t count = 0;
    int root = 0;
    int receiver = 0;
    int tag = 0;
    Kind receive = Kind::receive;  ///< The call that takes a message.
    bool from_any = false;
    bool waits_forever = false;
    bool cancels_first = false;  ///< The receive is soon cancelled, if it can be, and called again.
    Op op = Op::sum;
    bool combines = false;  ///< A combine takes the place of the op, if the kind allows that.
    bool in_place = false;
    std::string_view name{};
    std::uint64_t shape = 0;  ///< Decides the sizes of ragged parts and of a group's buffers.
    std::uint64_t salt = 0;   ///< Decides the data.
};

/// What the members do on one set and its subsets. Each set ends with a barrier, the whole one last.
struct Workload {
    std::vector<std::vector<int>> sets;  ///< World ranks. The first is the whole.
    std::vector<Action> actions;
};

/// A death in the `turn`-th step of a rank, in place of the seed's own disruption. With an odd seed, a coordinator in
/// rank 0 dies as well.
struct TimedDeath {
    int rank = 0;
    int turn = 0;
};

struct Scenario {
    Scenario(std::uint64_t number, std::optional<TimedDeath> death);

    /// The same on all members.
    Workload workload_for(SetId set, const std::vector<int>& members) const;

    /// What the victim of a mismatch or a bad argument calls instead.
    Action distort(Action action) const;

    bool disrupts_shrink() const {
        return disruption == Disruption::death_in_shrink || disruption == Disruption::freeze_in_shrink;
    }

    bool has_standbys() const { return coordinator != CoordinatorIn::launcher; }
    int launchers_host() const { return has_standbys() ? hosts[0] : -1; }

    /// Whether rank 0 ends with a message that nobody receives.
    bool has_stray_message() const {
        return disruption == Disruption::none && !timed_death && !final_reconfiguration && seed % 2 == 0;
    }

    /// Whether the calls on this set and its subsets have `short_timeout`.
    bool has_short_timeout(SetId whole) const { return disruption == Disruption::timeout && whole == first_set; }

    std::string text() const;

    static constexpr std::chrono::milliseconds short_timeout{500};

    std::uint64_t seed;
    std::optional<TimedDeath> timed_death;

    int size = 0;
    int spare = 0;
    std::vector<int> world;  ///< The members of the first set, in its order.
    std::vector<int> hosts;  ///< By world rank. A replacement's is that of the first victim.
    bool is_oversubscribed = false;
    CoordinatorIn coordinator = CoordinatorIn::launcher;
    Settings settings;

    int rails = 1;
    std::size_t max_payload = 0;
    std::size_t message_budget = 0;
    std::size_t room = 0;  ///< In frames, from one rank to another.
    Time frame_delay{};
    Time message_delay{};  ///< To or from the coordinator.
    bool has_cross_memory_attach = false;
    bool has_mapped_ranges = false;
    bool has_remote_reads = false;
    bool has_large_buffers = false;

    std::size_t window = 1;  ///< A rank's unfinished operations.
    bool unwinds = false;    ///< At its first error a rank aborts its sets, and does not make its remaining calls.
    bool awaits_newcomer = false;
    std::optional<Kind>
        final_reconfiguration;  ///< A rank shrinks or admits after the first workload even if that went well.

    Disruption disruption = Disruption::none;
    int victim = -1;
    int second_victim = -1;
    std::size_t trigger = 0;  ///< The action of the first workload at which the victim is disrupted.
    Time pause{};             ///< Of a victim that is slow or frozen.

private:
    void draw_job(Random& random);
    void draw_coordinator(Random& random);
    void draw_disruption(Random& random);
    Action draw_action(Random& random, const Workload& workload) const;
};

}  // namespace tutti::detail::simulation
