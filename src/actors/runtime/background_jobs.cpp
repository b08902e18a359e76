#include "actors/runtime/background_jobs.hpp"

#include <algorithm>
#include <utility>

#include "actors/runtime/external_completion.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/thread_pool.hpp"

namespace tutti::detail {

namespace {

class BackgroundCompletion final : public ExternalCompletion {
public:
    explicit BackgroundCompletion(std::shared_ptr<Scheduler> owner) noexcept : ExternalCompletion(std::move(owner)) {}

private:
    /// The error is taken away, since a future that has been given up would count it as seen.
    void give_up() noexcept override {
        scheduler->wait(*this);
        if (const std::shared_ptr<Failure> unseen = std::exchange(failure, nullptr)) unseen->log_if_unseen();
    }
};

}  // namespace

struct BackgroundJobs::Job {
    std::function<void()> work;
    std::size_t left_out = 0;
    bool has_ended = false;
    std::shared_ptr<Failure> failure{};
};

Future<> BackgroundJobs::start(const char* name, std::function<void()> work, std::size_t left_out) {
    const auto completion = std::make_shared<BackgroundCompletion>(scheduler_.self().lock());
    const auto job = std::make_shared<Job>(Job{std::move(work), left_out});
    const std::scoped_lock hold(mutex_);
    std::erase_if(jobs_, [](const auto& old) { return old->has_ended && (!old->failure || old->failure->seen); });
    jobs_.reserve(jobs_.size() + 1);
    call_in_pool(name, [this, job, completion] {  // the completion keeps the rank, and so this object
        const LogScope scope(scheduler_.log_identity());
        std::shared_ptr<Failure> failure;
        try {
            job->work();
        } catch (...) {
            failure = Failure::of_thrown(current_own_exception());
        }
        job->work = nullptr;
        scheduler_.end_external(*completion, failure);
        const std::scoped_lock ending(mutex_);
        job->failure = std::move(failure);
        job->has_ended = true;
        has_ended_.notify_all();
    });
    jobs_.push_back(job);
    return completion->future();
}

void BackgroundJobs::wait() {
    std::unique_lock hold(mutex_);
    has_ended_.wait(hold, [&] { return std::ranges::all_of(jobs_, &Job::has_ended); });
}

std::shared_ptr<Failure> BackgroundJobs::unseen_failure(std::size_t left_out) {
    const std::scoped_lock hold(mutex_);
    for (const auto& job : jobs_) {
        if (!job->failure || job->failure->seen) continue;
        const bool is_recovered = left_out > job->left_out && is_secondary(job->failure->code().value_or(Errc::system));
        if (!is_recovered) return job->failure;
    }
    return nullptr;
}

}  // namespace tutti::detail
