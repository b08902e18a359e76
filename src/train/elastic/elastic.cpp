#include <tutti/train/elastic.hpp>
#include <tutti/train/trainer.hpp>

#include "train/common/waiting.hpp"
#include "train/elastic/attempt.hpp"
#include "train/trainer/trainer_impl.hpp"

namespace tutti::train {

const ProcessSet& Elastic::set() const noexcept { return attempt_->set(); }

Task<> Elastic::restore(Trainer& trainer, std::filesystem::path folder) {
    return attempt_->restore(trainer.impl_->keeper, std::move(folder));
}

Task<std::int64_t> Elastic::restore(const Checkpoint& state, std::filesystem::path folder) {
    return attempt_->restore(state, std::move(folder));
}

Task<> Elastic::commit() { return attempt_->commit_trainer(); }
Task<> Elastic::commit(std::int64_t step) { return attempt_->commit_tensors(step); }

Task<ProcessSet> run_elastic(ProcessSet set, std::function<Task<>(Elastic&)> body) {
    detail::AttemptResult result;
    try {
        if (!body) detail::throw_invalid("run_elastic() needs a body");
        detail::Commits commits(set.rank() >= set.size() - set.newcomers());
        for (bool is_arriving = set.newcomers() > 0;; is_arriving = false) {
            result = {.has_grown = true};  // as on members whose commit has just admitted these newcomers
            std::optional<detail::Attempt> attempt;
            if (!is_arriving) result = co_await attempt.emplace(set, commits).run(body);
            const detail::NextAction next_action = co_await detail::agree_on_next_action(set, result);
            set = next_action.survivors;
            if (next_action.is_over) co_return set;
        }
    } catch (...) {
        if (std::current_exception() == result.error) throw;  // the body's, which stays as it is
        detail::rethrow_for(set);
    }
}

}  // namespace tutti::train
