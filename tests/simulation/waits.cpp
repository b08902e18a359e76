#include "waits.hpp"

#include "actors/runtime/first_finished.hpp"

namespace tutti::detail::simulation {

class Waits::Once final : public Continuation {
public:
    Once(Waits& waits, std::function<void()> action) : waits_(waits), action_(std::move(action)) {
        ++waits_.unfinished_;
    }

    void on_finished() noexcept override {
        waits_.job_.checker.require(!std::exchange(has_run_, true), waits_.rank_, "had a continuation run twice");
        --waits_.unfinished_;
        action_();
    }

private:
    Waits& waits_;
    std::function<void()> action_;
    bool has_run_ = false;
};

void Waits::continue_with(Completion& completion, std::function<void()> action) {
    const auto once = std::make_shared<Once>(*this, std::move(action));
    if (!scheduler_->continue_with(completion, once)) once->on_finished();
}

void Waits::watch(Completion& completion) {
    completion.scheduler = scheduler_.get();
    continue_with(completion, [this, &completion] {
        job_.checker.require(completion.is_finished(), rank_, "had a continuation run before its call had finished");
    });
}

void Waits::call_back(Completion& completion, std::function<void()> callback) {
    job_.timeline.note(rank_, "goes on in a callback");
    callback_ = std::move(callback);
    is_callback_due_ = false;
    continue_with(completion, [this] {
        is_callback_due_ = true;
        wake_(job_.timeline.now());
    });
}

void Waits::await_first(const std::vector<Completion*>& members, Time limit, std::function<void()> if_given_up) {
    job_.timeline.note(rank_, "waits for the first of {}", members.size());
    expected_index_ = std::make_shared<std::size_t>(none);
    for (std::size_t index = 0; index < members.size(); ++index) {
        if (members[index] == nullptr) continue;
        continue_with(*members[index], [expected = expected_index_, index] {
            if (*expected == none) *expected = index;
        });
    }
    index_ = none;
    first_ = follow_first(members, index_);
    continue_with(*Access::completion_of(first_), [this] { wake_(job_.timeline.now()); });
    if_given_up_ = std::move(if_given_up);
    deadline_ = job_.timeline.now() + limit;
    if (limit != never) wake_(deadline_);
}

bool Waits::advance() {
    if (first_.valid()) return end_first();
    if (!is_callback_due_) return false;
    std::exchange(callback_, {})();
    return true;
}

bool Waits::end_first() {
    const bool has_finished = first_.ready();
    job_.checker.require(index_ == *expected_index_ && has_finished == (index_ != none), rank_,
                         "has a when_any that does not name the first member to finish");
    if (has_finished) {
        first_.get();
        return true;
    }
    if (job_.timeline.now() < deadline_) return false;
    job_.timeline.note(rank_, "gives up its wait");
    first_ = {};
    if (if_given_up_) std::exchange(if_given_up_, {})();
    return true;
}

void Waits::audit() const { job_.checker.require(unfinished_ == 0, rank_, "has a continuation that never ran"); }

}  // namespace tutti::detail::simulation
