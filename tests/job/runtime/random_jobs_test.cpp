// Random jobs from code, whose members overlap. Each thread plays a process, and takes its own steps out of one list,
// so that none waits for ever for another. PROPERTY_SEED replays a seed.
#include <deque>
#include <numeric>

#include "job/properties/random.hpp"
#include "job/runtime/jobs_from_code.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

struct PlannedJob {
    Config config;
    std::vector<int> threads;  ///< By rank.
};

enum class Deed : std::uint8_t { join, reduce, reduce_in_vain, leave, destroy };

struct Step {
    Deed deed;
    int job;
    std::vector<int> threads;
    std::size_t count = 0;
};

struct Plan {
    int threads = 0;
    std::vector<PlannedJob> jobs;
    std::vector<Step> steps;
};

PlannedJob draw_job(Random& random, int threads) {
    static int addresses = 0;
    PlannedJob job{{.interface = "lo"}, std::vector<int>(threads)};
    std::iota(job.threads.begin(), job.threads.end(), 0);
    for (int last = threads - 1; last > 0; --last) std::swap(job.threads[last], job.threads[random.below(last + 1)]);
    job.threads.resize(random.one_in(8) ? 1 : 2 + random.below(threads - 1));
    job.config.size = static_cast<int>(job.threads.size());
    const std::string address = own_address(29401 + addresses++ % 100);
    if (random.one_in(2)) {
        job.config.store = std::make_shared<MemoryStore>();
    } else {
        job.config.coordinator = random.one_in(2) ? address : "@tutti-test-" + std::to_string(::getpid()) + address;
    }
    if (!job.config.store || random.one_in(2)) job.config.key = std::to_string(random.bits());
    return job;
}

Plan draw_plan(Random& random) {
    Plan plan;
    plan.threads = 2 + random.below(3);
    std::vector<std::deque<Step>> lives(2 + random.below(3));
    for (int job = 0; job < std::ssize(lives); ++job) {
        std::vector<int> threads = plan.jobs.emplace_back(draw_job(random, plan.threads)).threads;
        lives[job].push_back({Deed::join, job, threads});
        for (int calls = 1 + random.below(4); calls > 0; --calls)
            lives[job].push_back({Deed::reduce, job, threads, random.pick<std::size_t>({1, 100, 30'000})});
        while (!threads.empty()) {
            std::swap(threads[random.below(threads.size())], threads.back());
            lives[job].push_back({random.pick({Deed::leave, Deed::destroy}), job, {threads.back()}});
            threads.pop_back();
            // A member that had no part in a failed call would hear of it from its `leave`.
            const bool is_first = threads.size() + 1 == plan.jobs[job].threads.size();
            if (is_first && random.one_in(2)) lives[job].push_back({Deed::reduce_in_vain, job, threads});
        }
    }
    while (!lives.empty()) {
        const auto life = lives.begin() + random.below(std::ssize(lives));
        plan.steps.push_back(life->front());
        life->pop_front();
        if (life->empty()) lives.erase(life);
    }
    return plan;
}

/// Its sums stay in flight, in several jobs at once, until it leaves one.
class Member {
public:
    Member(const Plan& plan, int thread) : plan_(plan), thread_(thread), runtimes_(plan.jobs.size()) {}

    void take(const Step& step) {
        const PlannedJob& job = plan_.jobs[step.job];
        std::optional<Runtime>& runtime = runtimes_[step.job];
        if (step.deed == Deed::join) {
            Config config = job.config;
            config.rank = static_cast<int>(std::ranges::find(job.threads, thread_) - job.threads.begin());
            CHECK(runtime.emplace(config).world().allgather_value(thread_).get() == job.threads);
        } else if (step.deed == Deed::reduce) {
            const auto term = [&](int thread) { return (step.job + 1) << (4 * thread); };
            expected_.emplace_back(step.count,
                                   std::transform_reduce(job.threads.begin(), job.threads.end(), 0, std::plus(), term));
            sums_.push_back(runtime->world().allreduce(data_.emplace_back(step.count, term(thread_))));
        } else if (step.deed == Deed::reduce_in_vain) {
            const Error error = error_of(runtime->world().allreduce_value(1));
            check_error(error, Errc::peer_lost);
            CHECK_FALSE(error.ranks().empty());
        } else {
            check_sums();
            if (step.deed == Deed::leave) runtime->leave();
            if (step.deed == Deed::destroy) runtime.reset();
        }
    }

private:
    void check_sums() {
        while (std::ranges::any_of(sums_, &Future<>::valid)) {
            const std::size_t index = when_any(sums_).get();
            CHECK(sums_[index].ready());
            sums_[index].get();
            CHECK(data_[index] == expected_[index]);
        }
    }

    const Plan& plan_;
    int thread_;
    std::vector<std::optional<Runtime>> runtimes_;
    std::deque<std::vector<int>> data_;
    std::vector<std::vector<int>> expected_;
    std::vector<Future<>> sums_;
};

}  // namespace

TEST_CASE("random jobs with overlapping members give right results, in any order of joining and leaving") {
    for (const std::uint64_t seed : seeds()) {
        Random random(seed);
        for (int round = 0; round < 10; ++round) {
            const Plan plan = draw_plan(random);
            on_threads(plan.threads, [&](int thread) {
                INFO("PROPERTY_SEED=", seed, ", round ", round);
                Member member(plan, thread);
                for (const Step& step : plan.steps) {
                    if (std::ranges::count(step.threads, thread) > 0) member.take(step);
                }
            });
        }
    }
}
