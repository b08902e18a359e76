#include "train/elastic/attempt.hpp"

#include <tutti/runtime.hpp>
#include <tutti/when_all.hpp>

#include <array>
#include <chrono>
#include <coroutine>

#include "train/trainer/refusal.hpp"
#include "train/trainer/trainer_impl.hpp"

namespace tutti::train::detail {

namespace {

constexpr std::chrono::milliseconds watch_period{250};

}  // namespace

Attempt::Attempt(ProcessSet& members, Commits& commits)
    : members_(members), commits_(commits), set_(members.duplicate()), control_(members.duplicate()) {}

Task<AttemptResult> Attempt::run(const Body& body) {
    Future<> ended = ended_.future();
    std::array tasks{call(body), watch()};
    for (Task<>& task : tasks) tutti::detail::Starter::start(task);
    co_await ended;
    co_return *result_;
}

/// The barrier turns a member that returns while another commits into a mismatch.
Task<> Attempt::call(const Body& body) {
    try {
        Elastic elastic(*this);
        co_await body(elastic);
        co_await control_.barrier({.name = "the end of the elastic body"});
        end({});
    } catch (...) {
        end({.error = std::current_exception()});
    }
}

/// The body may wait for a survivor whose own has failed, on a set that nothing else will fail: one without the lost
/// rank, say, which that survivor never came to make. Once `control_` has failed, a receive on it throws the error.
///
/// An admission is left to end by itself, since it must have the same result on all members.
Task<> Attempt::watch() {
    try {
        while (!result_) {
            co_await sleep_for(watch_period);
            std::array<char, 1> nothing{};
            if (!is_admitting_ && control_.failed()) control_.receive(nothing, control_.rank()).get();
        }
    } catch (...) {
        end({.error = std::current_exception()});
    }
}

void Attempt::end(const AttemptResult& result) {
    if (result_) return;
    result_ = result;
    if (result.error) {
        const std::string reason = text_of(result.error);
        for (const ProcessSet& set : {set_, control_}) set.abort(reason);
    }
    ended_.fulfil();
}

Task<> Attempt::restore(TrainerImpl& trainer, std::filesystem::path folder) {
    const TrainerImpl::Filling fill = [&](const Checkpoint& state) {
        return restore(state, folder, trainer.steps());
    };
    co_await trainer.restore(fill);
    trainer.set_committing([this](std::int64_t step) { return commit(step); });
    trainer_ = &trainer;
}

Task<std::int64_t> Attempt::restore(const Checkpoint& state, std::filesystem::path folder, std::int64_t first_step) {
    if (is_restored_) refuse_use("restore() was called twice in one call of the body");
    const std::int64_t step = co_await commits_.restore(control_, state, folder, first_step);
    is_restored_ = true;
    co_return step;
}

Task<> Attempt::commit_trainer() {
    if (trainer_ == nullptr) refuse_use("commit() was called without a step, but no Trainer has been restored");
    co_await trainer_->commit();
}

Task<> Attempt::commit_tensors(std::int64_t step) {
    if (!is_restored_ || trainer_ != nullptr)
        refuse_use("commit() was called with a step, but no Checkpoint has been restored");
    co_await commit(step);
}

Task<> Attempt::commit(std::int64_t step) {
    co_await commits_.commit(control_, step);
    is_admitting_ = true;
    std::optional<ProcessSet> grown;
    try {
        grown = co_await control_.admit();
    } catch (...) {
        is_admitting_ = false;
        throw;
    }
    is_admitting_ = false;
    if (grown->newcomers() == 0) co_return;
    members_ = *grown;
    end({.has_grown = true});
    co_await std::suspend_always();  // until `run` destroys the body
}

}  // namespace tutti::train::detail
