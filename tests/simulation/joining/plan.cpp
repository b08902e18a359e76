#include "plan.hpp"

#include <array>

namespace tutti::detail::simulation::joins {

namespace {

constexpr std::array trouble_names{"no trouble", "repeated rank",  "wrong key",    "wrong size",    "missing rank",
                                   "death",      "throwing store", "silent store", "garbling store"};
constexpr std::array leftover_names{"no old entry", "an old entry with a free port",
                                    "an old entry with a silent program", "an old entry with another coordinator"};

bool adds_process(Trouble trouble) { return trouble != Trouble::none && trouble <= Trouble::wrong_size; }

/// A late rank of any other job could not be told from a rank of the next.
bool can_be_followed(const JobPlan& job) {
    return job.trouble == Trouble::none || (job.trouble == Trouble::missing_rank && job.victim != 0);
}

JobPlan random_job(Random& random, bool has_stores) {
    JobPlan job{.size = random.between(2, 6), .stays = random.one_in(2)};
    job.shift = random.below(job.size);
    if (has_stores && random.one_in(3)) job.store_delay = random.up_to(500ms);
    if (random.one_in(2)) return job;
    const Trouble last = has_stores ? Trouble::garbling_store : Trouble::death;
    job.trouble = static_cast<Trouble>(random.between(1, static_cast<int>(last)));
    const bool may_be_zero = adds_process(job.trouble) ? has_stores && job.trouble == Trouble::repeated_rank
                                                       : job.trouble != Trouble::garbling_store;
    job.victim = random.between(may_be_zero ? 0 : 1, job.size - 1);
    return job;
}

}  // namespace

Plan Plan::of_seed(std::uint64_t seed) {
    Random random(mix(seed, 'j'));
    Plan plan{.has_stores = !random.one_in(4), .timeout = 10s, .lateness = random.up_to(1500ms)};
    if (plan.has_stores) plan.leftover = static_cast<Leftover>(random.below(leftover_names.size()));
    for (int count = random.between(1, 3); count > 0; --count) {
        JobPlan job = random_job(random, plan.has_stores);
        job.follows = !plan.jobs.empty() && can_be_followed(plan.jobs.back()) && !random.one_in(3);
        if (job.follows) {
            JobPlan& earlier = plan.jobs.back();
            // An address is free only once its rank 0 has left, and a store once its rank 0 has stopped waiting.
            if (!plan.has_stores) earlier.stays = false;
            if (!plan.has_stores || earlier.trouble != Trouble::none) job.shift = earlier.shift = 0;
            // A further process would be refused as a repeated rank of the earlier job, or wait in it.
            if (adds_process(job.trouble)) job.trouble = Trouble::none;
        }
        plan.jobs.push_back(job);
    }
    return plan;
}

std::vector<Role> Plan::roles() const {
    std::vector<Role> roles;
    int place = 0;
    for (int number = 0; number < std::ssize(jobs); ++number) {
        const JobPlan& job = jobs[number];
        if (!job.follows) place = number;
        const int earlier = static_cast<int>(roles.size());
        const auto add = [&](int rank, int process, Trouble trouble) {
            const int size = trouble == Trouble::wrong_size ? job.size + 1 : job.size;
            const char* const key = trouble == Trouble::wrong_key ? "another key" : "the given key";
            // A process that was not in the earlier job comes as soon as that job's last rank has its answer.
            int after = job.follows ? earlier - 1 : -1;
            for (int index = 0; index < earlier && job.follows; ++index) {
                if (roles[index].job == number - 1 && roles[index].process == process) after = index;
            }
            roles.push_back({number, rank, size, process, place, key, trouble, after});
        };
        for (int rank = 0; rank < job.size; ++rank) {
            const bool is_spared =
                rank != job.victim || job.trouble == Trouble::wrong_key || job.trouble == Trouble::wrong_size;
            if (is_spared || job.trouble != Trouble::missing_rank)
                add(rank, (rank + job.shift) % job.size, is_spared ? Trouble::none : job.trouble);
        }
        if (adds_process(job.trouble)) add(job.victim, -1 - number, job.trouble);
    }
    return roles;
}

std::string Plan::text() const {
    std::string text = has_stores ? leftover_names.at(static_cast<std::size_t>(leftover)) : "by address";
    for (const JobPlan& job : jobs) {
        text += fmt::format("; {} {} ranks from process {} on, {}", job.follows ? "then" : "a job of", job.size,
                            job.shift, trouble_names.at(static_cast<std::size_t>(job.trouble)));
        if (job.trouble != Trouble::none) text += fmt::format(" at rank {}", job.victim);
        if (job.store_delay > 0us) text += fmt::format(", store calls of {} us", job.store_delay.count());
        if (job.stays) text += ", staying";
    }
    return text;
}

std::vector<Plan> plans_to_verify() {
    using enum Trouble;
    std::vector<Plan> plans;
    for (const Leftover leftover : {Leftover::free_port, Leftover::silent_program, Leftover::other_coordinator}) {
        plans.push_back({.jobs = {{.size = 3, .stays = true}}, .leftover = leftover, .lateness = 0us});
        plans.push_back({{{.store_delay = 500ms}}, leftover});
        plans.push_back({{{.trouble = missing_rank, .victim = 0}}, leftover});
    }
    for (const Trouble trouble : {throwing_store, silent_store, death}) {
        for (const int victim : {0, 1}) plans.push_back({{{.trouble = trouble, .victim = victim}}});
    }
    plans.push_back({{{.trouble = garbling_store}}});
    plans.push_back({.jobs = {{.trouble = repeated_rank, .victim = 0, .stays = true}}, .lateness = 0us});
    plans.push_back({.jobs = {{.trouble = repeated_rank, .victim = 0, .store_delay = 500ms}}, .lateness = 0us});
    for (const bool has_stores : {true, false}) {
        const auto add = [&](std::vector<JobPlan> jobs, Time lateness = 0us) {
            plans.push_back({.jobs = std::move(jobs), .has_stores = has_stores, .lateness = lateness});
        };
        for (const Trouble trouble : {repeated_rank, wrong_key, wrong_size}) add({{.trouble = trouble, .stays = true}});
        add({{.size = 3, .trouble = missing_rank}}, 500ms);
        add({{.size = 3, .trouble = death, .stays = true}});
        add({{}, {.stays = true, .follows = true}}, has_stores ? 0ms : 500ms);
        add({{.size = 3, .stays = has_stores}, {.stays = true, .follows = true}});
        add({{.stays = has_stores}, {.size = 3, .stays = true, .follows = true}});
        add({{.size = 3, .trouble = missing_rank}, {.stays = true, .follows = true}});
    }
    plans.push_back({{{.stays = true}, {.stays = true, .follows = true, .shift = 1}}});
    plans.push_back({.jobs = {{.stays = true}, {.stays = true}}, .leftover = Leftover::free_port, .lateness = 0us});
    return plans;
}

}  // namespace tutti::detail::simulation::joins
