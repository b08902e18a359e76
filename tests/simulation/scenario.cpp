#include "scenario.hpp"

#include <array>
#include <numeric>

#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail::simulation {

namespace {

constexpr std::array mishap_names{"none",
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
                                  "hosts parted",
                                  "pair parted"};
static_assert(mishap_names.size() == static_cast<std::size_t>(Mishap::pair_parted) + 1);

}  // namespace

Scenario::Scenario(std::uint64_t number, std::optional<TimedDeath> death) : seed(number), timed_death(death) {
    Dice dice(seed);
    mishap = static_cast<Mishap>(dice.below(mishap_names.size()));
    draw_job(dice);
    if (death) {
        mishap = Mishap::death;
        victim = death->rank;
        has_large_buffers = false;
    } else {
        draw_mishap(dice);
    }
}

void Scenario::draw_job(Dice& dice) {
    size = dice.between(2, 8);
    const int host_count = dice.between(mishap >= Mishap::host_cut_off ? 2 : 1, std::min(size, 3));
    for (int rank = 0; rank < size; ++rank) hosts.push_back(rank < host_count ? rank : dice.below(host_count));
    if (dice.one_in(2)) std::ranges::sort(hosts);
    is_crowded = dice.one_in(4);

    rails = host_count > 1 ? dice.between(1, 2) : 1;
    settings.interfaces.resize(rails, "simulated");
    settings.liveness = dice.among({2s, 3s});
    settings.startup_timeout = settings.liveness;  // the limit for a rank that is cut off before its first heartbeat
    if (dice.one_in(2)) settings.lanes = dice.among({1, 2, 3, 16});
    if (dice.one_in(2)) settings.hierarchical = dice.one_in(2);
    if (dice.one_in(8)) settings.group_size = dice.between(2, 3);
    if (dice.one_in(2)) settings.algorithm = algorithms()[dice.below(static_cast<int>(algorithms().size()))].name;
    settings.reproducible = dice.one_in(8);

    has_large_buffers = dice.one_in(200);
    max_payload = has_large_buffers ? 32 << 10 : dice.among({64, 64, 256});
    room = dice.among({1, 1, 2, 8, 1000});
    frame_delay = dice.among({2us, 30us, 200us});
    message_delay = dice.among<Time>({20us, 500us, 30ms});
    lends = dice.one_in(2);
    has_windows = dice.one_in(2);
    window = dice.among({1, 2, 4, 16});
    unwinds = dice.one_in(2);
    if (dice.one_in(3)) encore = dice.among({Kind::shrink, Kind::admit});
}

void Scenario::draw_mishap(Dice& dice) {
    std::vector<int> everyone(size);
    std::iota(everyone.begin(), everyone.end(), 0);
    const Score score = score_for(first_set, everyone);
    for (bool has_partner = false; !has_partner;) {
        trigger = dice.below(static_cast<int>(score.actions.size()));
        if (dice.one_in(6)) trigger = score.actions.size() - 1;  // where some may succeed and others not
        const Action& action = score.actions[trigger];
        const std::vector<int>& members = score.sets[action.set];
        victim = members[action.receiver];
        has_partner = members.size() > 1 && (action.kind != Kind::send || action.root != action.receiver);
    }
    const auto other_than_victim = [&](int ranks) { return (victim + dice.between(1, ranks - 1)) % ranks; };
    switch (mishap) {
    case Mishap::freeze_in_shrink: second_victim = other_than_victim(size); [[fallthrough]];
    case Mishap::slow_rank:
    case Mishap::long_freeze: pause = settings.liveness + 600ms + dice.up_to(1s); break;
    case Mishap::short_freeze: pause = dice.up_to(settings.liveness / 2); break;
    case Mishap::timeout: pause = 3 * short_timeout; break;
    case Mishap::two_deaths:
    case Mishap::death_in_shrink: second_victim = other_than_victim(size); break;
    case Mishap::replacement:
        spare = 2;
        hosts.resize(size + spare, int{hosts[victim]});
        awaits_newcomer = !dice.one_in(4);
        if (dice.one_in(2)) second_victim = other_than_victim(size + 1);
        break;
    case Mishap::pair_parted:
        for (second_victim = victim; hosts[second_victim] == hosts[victim];) second_victim = dice.below(size);
        break;
    default: break;
    }
}

Score Scenario::score_for(SetId set, const std::vector<int>& members) const {
    Dice dice(mix(seed, set));
    Score score{{members}, {}};
    for (int subsets = dice.below(3); subsets > 0; --subsets) {
        std::vector<int> chosen;
        std::ranges::copy_if(members, std::back_inserter(chosen), [&](int) { return !dice.one_in(3); });
        if (!chosen.empty()) score.sets.push_back(std::move(chosen));
    }
    for (int actions = set == first_set ? dice.between(3, 10) : dice.between(1, 4); actions > 0; --actions)
        score.actions.push_back(draw_action(dice, score));
    for (int index = static_cast<int>(score.sets.size()) - 1; index >= 0; --index)
        score.actions.push_back({.set = index, .receiver = dice.below(static_cast<int>(score.sets[index].size()))});
    return score;
}

Action Scenario::draw_action(Dice& dice, const Score& score) const {
    Action action;
    action.kind = static_cast<Kind>(dice.below(static_cast<int>(Kind::broadcast_value) + 1));
    if (action.kind == Kind::receive) action.kind = Kind::send;
    action.set = dice.one_in(2) ? 0 : dice.below(static_cast<int>(score.sets.size()));
    const auto members = static_cast<int>(score.sets[action.set].size());
    action.count = dice.below(dice.among({4, 40, 40}));
    // These use up a sender's budget of frames, or make several segments.
    const bool is_whole = action.kind <= Kind::reduce_scatter || action.kind == Kind::send;
    if (is_whole && dice.one_in(12)) action.count = dice.between(1000, 3000);
    if (has_large_buffers && dice.one_in(4)) action.count = dice.between(30'000, is_whole ? 300'000 : 50'000);
    action.root = dice.below(members);
    action.receiver = dice.below(members);
    action.tag = dice.below(2);
    action.op = dice.among({Op::sum, Op::sum, Op::max});
    action.in_place = dice.one_in(2);
    action.shape = dice.word();
    action.salt = dice.word();
    return action;
}

Action Scenario::distort(Action action) const {
    Dice dice(action.salt + seed);
    action.salt = dice.word();  // so a result to which both sides of the disagreement contribute is a wrong one
    if (mishap == Mishap::bad_argument) {
        action.kind = Kind::broadcast;
        action.root = size;
    } else if (dice.one_in(3) && action.kind != Kind::send) {
        action.kind = action.kind == Kind::allreduce ? Kind::allgather : Kind::allreduce;
        ++action.count;
    } else if (dice.one_in(2) && action.kind != Kind::barrier && action.kind <= Kind::send) {
        action.count += dice.among({1, 500});
    } else {
        action.name = "other";
    }
    return action;
}

std::string Scenario::text() const {
    return fmt::format(
        "{} of rank {} (then {}) at action {}; {} ranks on hosts {}, {} rails, lanes {}, algorithm {}, "
        "room for {} frames of {} bytes, window {}{}",
        mishap_names.at(static_cast<std::size_t>(mishap)), victim, second_victim, trigger, size, fmt::join(hosts, ","),
        rails, settings.lanes.value_or(0), settings.algorithm, room, max_payload, window, unwinds ? ", unwinding" : "");
}

}  // namespace tutti::detail::simulation
