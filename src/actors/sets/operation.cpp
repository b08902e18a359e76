#include "actors/sets/operation.hpp"

#include "actors/sets/set_actor.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

struct Operation::Spares {
    ~Spares() {
        while (first != nullptr) delete std::exchange(first, first->next);
        room = 0;  // a future with static storage may yet be released
    }

    Operation* first = nullptr;
    int room = 1024;
};

thread_local Operation::Spares Operation::spares;

Operation& Operation::make() {
    Spares& mine = spares;
    if (mine.first == nullptr) return *new Operation;
    ++mine.room;
    return *std::exchange(mine.first, mine.first->next);
}

void Operation::abort() {
    if (!cancel()) set->abort(*this);
}

bool Operation::cancel() { return is_message() && set->messages().cancel(*this); }

[[gnu::noinline]] void Operation::take_note_of(const Call::More& more) noexcept {
    for (const View& input : more.inputs) bytes += bytes_in(input);
    if (const auto& parts = more.input_parts ? more.input_parts : more.output_parts) bytes *= parts->size();
    if (more.combine != nullptr) combine = more.combine->owner;
}

void Operation::release() noexcept {
    if (combine) [[unlikely]]
        combine.reset();
    Spares& mine = spares;
    if (mine.room == 0) return delete this;
    failure.reset();
    awaiter = nullptr;
    captured_stream = nullptr;
    finished.store(false, std::memory_order_relaxed);
    since = unstamped;
    --mine.room;
    next = std::exchange(mine.first, this);
}

}  // namespace tutti::detail
