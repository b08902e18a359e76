#include "scenario.hpp"

#include <array>
#include <numeric>

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/operations/kinds.hpp"

namespace tutti::detail::simulation {

namespace {

constexpr std::array disruption_names{"none",
                                      "slow rank",
                                      "short freeze",
                                      "mismatch",
                                      "bad argument",
                                      "abort",
                                      "time-out",
                                      "early leave",
                                      "death",
                                      "two deaths",
                                      "death in shrink",
                                      "replacement",
                                      "long freeze",
                                      "freeze in shrink",
                                      "host cut off",
                                      "coordinator cut off",
                                      "hosts partitioned",
                                      "pair partitioned",
                                      "first host's death",
                                      "several faults"};
static_assert(disruption_names.size() == static_cast<std::size_t>(Disruption::several_faults) + 1);

constexpr std::array coordinator_names{"a launcher", "rank 0", "the first host's launcher"};

void reorder_sometimes(std::vector<int>& members, Random& random) {
    if (!random.one_in(3)) return;
    for (int last = static_cast<int>(members.size()) - 1; last > 0; --last)
        std::swap(members[last], members[random.below(last + 1)]);
}

}  // namespace

Scenario::Scenario(std::uint64_t number, std::optional<TimedDeath> death) : seed(number), timed_death(death) {
    Random random(seed);
    disruption = static_cast<Disruption>(random.below(disruption_names.size()));
    if (random.one_in(6)) disruption = Disruption::several_faults;
    draw_job(random);
    if (death) {
        disruption = Disruption::death;
        coordinator = CoordinatorIn::rank_zero;
        has_large_buffers = false;
        if (seed % 2 == 0) return;
        victim = 0;
        trigger = random.below(static_cast<int>(workload_for(first_set, world).actions.size()));
    } else {
        draw_coordinator(random);
        draw_disruption(random);
    }
}

void Scenario::draw_coordinator(Random& random) {
    using enum CoordinatorIn;
    coordinator = random.among({launcher, rank_zero, rank_zero, first_hosts_launcher});
    switch (disruption) {
    case Disruption::coordinator_cut_off: coordinator = launcher; break;
    case Disruption::replacement: coordinator = random.among({launcher, first_hosts_launcher}); break;
    case Disruption::first_host_death: coordinator = first_hosts_launcher; break;
    case Disruption::several_faults: coordinator = random.among({rank_zero, rank_zero, first_hosts_launcher}); break;
    default: break;
    }
}

void Scenario::draw_job(Random& random) {
    size = random.between(2, 8);
    const int host_count = random.between(disruption >= Disruption::host_cut_off ? 2 : 1,
                                          std::min(size, disruption == Disruption::several_faults ? 5 : 3));
    for (int rank = 0; rank < size; ++rank) hosts.push_back(rank < host_count ? rank : random.below(host_count));
    if (random.one_in(2)) std::ranges::sort(hosts);
    world.resize(size);
    std::iota(world.begin(), world.end(), 0);
    reorder_sometimes(world, random);
    is_oversubscribed = random.one_in(4);

    rails = host_count > 1 ? random.between(1, 2) : 1;
    settings.interfaces.resize(rails, "simulated");
    settings.liveness = random.among({2s, 3s});
    settings.startup_timeout = settings.liveness;  // the limit for a rank that is cut off before its first heartbeat
    if (random.one_in(2)) settings.lanes = random.among({1, 2, 3, 16});
    if (random.one_in(2)) settings.hierarchical = random.one_in(2);
    if (random.one_in(8)) settings.group_size = random.between(2, 3);
    if (random.one_in(2)) settings.algorithm = algorithms()[random.below(static_cast<int>(algorithms().size()))].name;
    settings.reproducible = random.one_in(8);

    has_large_buffers = random.one_in(200);
    max_payload = has_large_buffers ? 32 << 10 : random.among({64, 64, 256});
    message_budget = random.among({128, 300, 8000, 1 << 20});
    room = random.among({1, 1, 2, 8, 1000});
    frame_delay = random.among({2us, 30us, 200us});
    message_delay = random.among<Time>({20us, 500us, 30ms});
    has_cross_memory_attach = random.one_in(2);
    has_mapped_ranges = random.one_in(2);
    has_remote_reads = random.one_in(2);
    window = random.among({1, 2, 4, 16});
    unwinds = random.one_in(2);
    if (random.one_in(3)) final_reconfiguration = random.among({Kind::shrink, Kind::admit});
}

void Scenario::draw_disruption(Random& random) {
    const Workload workload = workload_for(first_set, world);
    for (bool has_partner = false; !has_partner;) {
        trigger = random.below(static_cast<int>(workload.actions.size()));
        if (random.one_in(6)) trigger = workload.actions.size() - 1;  // where some may succeed and others not
        const Action& action = workload.actions[trigger];
        const std::vector<int>& members = workload.sets[action.set];
        victim = members[action.receiver];
        has_partner = members.size() > 1 && (action.kind != Kind::send || action.root != action.receiver);
    }
    // The coordinator and its first successor are hit more often than their share.
    if (has_standbys() && disruption >= Disruption::death && random.one_in(2)) victim = 0;
    const auto other_than_victim = [&](int ranks) {
        if (has_standbys() && random.one_in(2)) return victim == 0 ? 1 : 0;
        return (victim + random.between(1, ranks - 1)) % ranks;
    };
    switch (disruption) {
    case Disruption::freeze_in_shrink: second_victim = other_than_victim(size); [[fallthrough]];
    case Disruption::slow_rank:
    case Disruption::long_freeze: pause = settings.liveness + 600ms + random.up_to(1s); break;
    case Disruption::short_freeze: pause = random.up_to(settings.liveness / 2); break;
    case Disruption::timeout: pause = 3 * short_timeout; break;
    case Disruption::two_deaths:
    case Disruption::death_in_shrink: second_victim = other_than_victim(size); break;
    case Disruption::replacement:
        spare = 2;
        hosts.resize(size + spare, int{hosts[victim]});
        awaits_newcomer = !random.one_in(4);
        if (random.one_in(2)) second_victim = other_than_victim(size + 1);
        break;
    case Disruption::first_host_death:
    case Disruption::several_faults:
        if (coordinator == CoordinatorIn::rank_zero || random.one_in(2)) break;
        spare = 2;
        hosts.resize(size + spare, int{hosts[victim]});
        break;
    case Disruption::pair_partitioned:
        for (second_victim = victim; hosts[second_victim] == hosts[victim];) second_victim = random.below(size);
        break;
    default: break;
    }
}

Workload Scenario::workload_for(SetId set, const std::vector<int>& members) const {
    Random random(mix(seed, set));
    Workload workload{{members}, {}};
    for (int subsets = random.below(3); subsets > 0; --subsets) {
        std::vector<int> chosen;
        std::ranges::copy_if(members, std::back_inserter(chosen), [&](int) { return !random.one_in(3); });
        reorder_sometimes(chosen, random);
        if (!chosen.empty()) workload.sets.push_back(std::move(chosen));
    }
    const int period = random.among({1, 2, 100, 100, 100});  // some programs are loops, whose calls get prepared
    for (int actions = set == first_set ? random.between(3, 10) : random.between(1, 4); actions > 0; --actions) {
        Action action = draw_action(random, workload);
        if (std::ssize(workload.actions) >= period && !workload.actions.end()[-period].from_any) {
            action = workload.actions.end()[-period];
            action.salt = random.word();
        }
        workload.actions.push_back(action);
    }
    for (int index = static_cast<int>(workload.sets.size()) - 1; index >= 0; --index)
        workload.actions.push_back(
            {.set = index, .receiver = random.below(static_cast<int>(workload.sets[index].size()))});
    return workload;
}

Action Scenario::draw_action(Random& random, const Workload& workload) const {
    Action action;
    action.kind = static_cast<Kind>(random.below(static_cast<int>(Kind::broadcast_value) + 1));
    if (is_message(action.kind)) action.kind = Kind::send;
    action.set = random.one_in(2) ? 0 : random.below(static_cast<int>(workload.sets.size()));
    const auto members = static_cast<int>(workload.sets[action.set].size());
    action.count = random.below(random.among({4, 40, 40}));
    // These use up a sender's budget of frames, or make several segments.
    const bool is_whole = action.kind <= Kind::reduce_scatter || action.kind == Kind::send ||
                          action.kind == Kind::scan || action.kind == Kind::allreduce_quantized;
    if (is_whole && random.one_in(12)) action.count = random.between(1000, 3000);
    if (has_large_buffers && random.one_in(4)) action.count = random.between(30'000, is_whole ? 300'000 : 50'000);
    action.root = random.below(members);
    action.receiver = random.below(members);
    action.tag = random.below(2);
    action.receive = random.among({Kind::receive, Kind::receive_up_to, Kind::receive_value});
    action.waits_forever = disruption != Disruption::timeout && random.one_in(4);
    action.cancels_first = random.one_in(4);
    // Such a receive cannot tell that it needs a rank which has left. A tag of its own says which message is right.
    action.from_any = disruption != Disruption::early_leave && random.one_in(3);
    if (action.from_any) action.tag = 2 + static_cast<int>(workload.actions.size());
    action.op = random.among({Op::sum, Op::sum, Op::max});
    action.combines = random.one_in(3);
    action.in_place = random.one_in(2);
    action.shape = random.word();
    action.salt = random.word();
    return action;
}

Action Scenario::distort(Action action) const {
    Random random(action.salt + seed);
    action.salt = random.word();  // so a result to which both sides of the disagreement contribute is a wrong one
    action.receive = Kind::receive;
    if (disruption == Disruption::bad_argument) {
        action.kind = Kind::broadcast;
        action.root = size;
    } else if (random.one_in(3) && action.kind != Kind::send) {
        action.kind = action.kind == Kind::allreduce ? Kind::allgather : Kind::allreduce;
        ++action.count;
    } else if (random.one_in(2) && action.kind != Kind::barrier && action.kind <= Kind::send) {
        action.count += random.among({1, 500});
    } else {
        action.name = "other";
    }
    return action;
}

std::string Scenario::text() const {
    return fmt::format(
        "{} of rank {} (then {}) at action {}; {} ranks on hosts {}, coordinator in {}, {} rails, lanes {}, algorithm "
        "{}, "
        "room for {} frames of {} bytes, window {}{}",
        disruption_names.at(static_cast<std::size_t>(disruption)), victim, second_victim, trigger, size,
        fmt::join(hosts, ","), coordinator_names.at(static_cast<std::size_t>(coordinator)), rails,
        settings.lanes.value_or(0), settings.algorithm, room, max_payload, window, unwinds ? ", unwinding" : "");
}

}  // namespace tutti::detail::simulation
