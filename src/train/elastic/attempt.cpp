#include "train/elastic/attempt.hpp"

#include <tutti/when_all.hpp>

#include <array>
#include <coroutine>

#include "train/common/errors.hpp"
#include "train/trainer/state_keeper.hpp"

namespace tutti::train::detail {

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

/// The body may wait for a survivor whose own body has failed, on a set that nothing else will fail: for example, a set
/// without the lost rank, which that survivor never came to make.
Task<> Attempt::watch() {
    try {
        co_await control_.when_failed();
        end_if_failed();
    } catch (...) {
        end({.error = tutti::detail::current_own_exception()});
    }
}

/// An admission is left to end by itself, since it must have the same result on all members.
void Attempt::end_if_failed() {
    if (is_admitting_) return;
    if (const std::optional<Error> error = control_.error()) end({.error = std::make_exception_ptr(*error)});
}

void Attempt::end(const AttemptResult& result) {
    if (result_) return;
    result_ = result;
    if (result.error) {
        std::optional<Error> cause;
        tutti::detail::if_memory_allows([&] { cause = as_error(result.error); });
        for (const ProcessSet& set : {set_, control_}) set.abort(cause ? cause->what() : "it is out of memory");
    }
    ended_.fulfil();
}

Task<> Attempt::restore(StateKeeper& trainer, std::filesystem::path folder) try {
    const StateKeeper::Restore fill_now = [&](const Checkpoint& state) { return fill(state, folder, trainer.steps()); };
    const StateKeeper::Commit commit_later = [this](std::int64_t step) { return commit(step); };
    co_await trainer.restore(fill_now, commit_later);
    trainer_ = &trainer;
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Task<std::int64_t> Attempt::restore(const Checkpoint& state, std::filesystem::path folder) try {
    const std::optional<std::int64_t> step = co_await fill(state, folder, 0);
    co_return step.value_or(0);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Task<std::optional<std::int64_t>> Attempt::fill(const Checkpoint& state, std::filesystem::path folder,
                                                std::int64_t first_step) {
    if (is_restored_) throw_invalid("restore() was called twice in one call of the body");
    const std::optional<std::int64_t> step = co_await commits_.restore(control_, state, folder, first_step);
    is_restored_ = true;
    co_return step;
}

Task<> Attempt::commit_trainer() try {
    if (trainer_ == nullptr) throw_invalid("commit() was called without a step, but no Trainer has been restored");
    co_await trainer_->commit();
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Task<> Attempt::commit_tensors(std::int64_t step) try {
    if (!is_restored_ || trainer_ != nullptr)
        throw_invalid("commit() was called with a step, but no Checkpoint has been restored");
    co_await commit(step);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Task<> Attempt::commit(std::int64_t step) try {
    co_await commits_.commit(control_, step);
    is_admitting_ = true;
    std::optional<ProcessSet> grown;
    try {
        grown = co_await control_.admit();
    } catch (...) {
        is_admitting_ = false;
        end_if_failed();
        throw;
    }
    is_admitting_ = false;
    if (grown->newcomers() == 0) co_return end_if_failed();
    members_ = *grown;
    end({.has_grown = true});
    co_await std::suspend_always();  // until `run` destroys the body
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

}  // namespace tutti::train::detail
