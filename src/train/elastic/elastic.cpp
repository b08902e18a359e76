#include <tutti/train/elastic.hpp>
#include <tutti/train/trainer.hpp>

#include "train/elastic/attempt.hpp"
#include "train/trainer/refusal.hpp"

namespace tutti::train {

const ProcessSet& Elastic::set() const noexcept { return stint_->set(); }

Task<> Elastic::restore(Trainer& trainer, std::filesystem::path folder) {
    return stint_->restore(*trainer.run_, std::move(folder));
}

Task<std::int64_t> Elastic::restore(const Checkpoint& state, std::filesystem::path folder) {
    return stint_->restore(state, std::move(folder), 0);
}

Task<> Elastic::commit() { return stint_->commit_trainer(); }
Task<> Elastic::commit(std::int64_t step) { return stint_->commit_tensors(step); }

Task<ProcessSet> run_elastic(ProcessSet set, std::function<Task<>(Elastic&)> body) {
    if (!body) detail::refuse_use("run_elastic() needs a body");
    detail::Commits commits(set.rank() >= set.size() - set.newcomers());
    for (bool is_arriving = set.newcomers() > 0;; is_arriving = false) {
        detail::Ending ending{.has_grown = true};  // as on members whose commit has just admitted these newcomers
        std::optional<detail::Stint> stint;
        if (!is_arriving) ending = co_await stint.emplace(set, commits).run(body);
        const detail::Sequel sequel = co_await detail::agree_on_sequel(set, ending);
        set = sequel.survivors;
        if (sequel.is_over) co_return set;
    }
}

}  // namespace tutti::train
