// Random programs of futures. The reference is simple: an operation cannot finish until the program *releases* it, and
// must then finish with a known outcome. All ranks run the same program. PROPERTY_SEED replays a seed.
#include <array>
#include <atomic>
#include <deque>

#include "job/properties/random.hpp"
#include "support/job.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

enum class Source : std::uint8_t { collective, promise, receive, receive_in_other_job };

struct Call {
    bool is_receive() const { return source >= Source::receive; }

    void check_outcome(Future<> finished) const {
        if (error) return check_error(error_of(std::move(finished)), *error);
        CHECK_NOTHROW(finished.get());
        CHECK(data[0] == expected);
    }

    Source source{};
    int tag = 0;
    std::array<int, 1> data{};
    int expected = 0;
    std::optional<Errc> error;
    std::atomic<bool> is_released = false;
    std::optional<Promise> promise;
    Future<> future;
};

struct Choice {
    bool is_released() const {
        return std::ranges::any_of(members, [](const Call* call) { return call->is_released.load(); });
    }

    void check_outcome(Future<std::size_t> finished) const {
        const std::size_t index = finished.get();
        CHECK(index <= latest);
        CHECK(members.at(index)->is_released);
    }

    std::array<Call*, 3> members{};
    std::size_t latest = 2;  ///< No member after one that had finished at the start may be chosen.
    Future<std::size_t> future;
};

class Program {
public:
    explicit Program(std::uint64_t seed) : random_(seed) {}

    void step() {
        std::erase_if(held_, [](const Call* call) { return !call->future.valid(); });
        if (held_.size() < 3 || random_.one_in(8)) return start();
        Call& call = *random_.pick(held_);
        switch (random_.below(9)) {
        case 0: return release(calls_[calls_.size() - 1 - random_.below(std::min<std::size_t>(calls_.size(), 8))]);
        case 1: return check_wait(call);
        case 2: return attach_callback(call);
        case 3: return cancel(call);
        case 4: return drop(call);
        case 5: release(call); return call.check_outcome(std::move(call.future));
        case 6: return choose();
        default: return use_choice();
        }
    }

    void finish() {
        for (Call& call : calls_) release(call);
        const auto take = [](auto& one) {
            if (one.future.valid()) one.check_outcome(std::move(one.future));
        };
        std::ranges::for_each(choices_, take);
        std::ranges::for_each(calls_, take);
        other_.leave();
        job_.runtime.leave();
        CHECK(comes_true([&] { return std::ranges::all_of(callbacks_, [](int calls) { return calls > 0; }); }));
        for (const int calls : callbacks_) CHECK(calls == 1);
    }

private:
    void start() {
        Call& call = calls_.emplace_back();
        held_.push_back(&call);
        call.source = static_cast<Source>(random_.below(4));
        call.tag = static_cast<int>(calls_.size());
        call.expected = random_.below(1000) + 1;
        if (call.is_receive()) return post_receive(call);
        call.data[0] = call.expected;
        if (call.source == Source::promise) {
            call.future = call.promise.emplace().future();
            if (random_.one_in(3)) call.error = Errc::system;
            return;
        }
        call.expected *= job_.size;
        call.is_released = true;
        call.future = job_.world.allreduce(call.data);
    }

    ProcessSet set_of(const Call& call) const { return call.source == Source::receive ? job_.world : other_.world(); }

    void post_receive(Call& call) const {
        const ProcessSet set = set_of(call);
        call.future = set.receive(call.data, (set.rank() + 1) % set.size(), {.tag = call.tag});
    }

    void release(Call& call) {
        if (call.is_released.exchange(true)) return;
        if (call.is_receive()) {
            const ProcessSet set = set_of(call);
            set.barrier().get();  // so that the receiver has released it too
            const std::array message{call.expected};
            return set.send(message, (set.rank() + set.size() - 1) % set.size(), {.tag = call.tag}).get();
        }
        job_.world.barrier().then([&call](Future<> barrier) {
            barrier.get();
            if (call.error) return call.promise->fail(std::make_exception_ptr(Error(*call.error, "expected")));
            call.promise->fulfil();
        });
    }

    void check_wait(Call& call) {
        const bool is_brief = random_.one_in(2);
        if (call.is_released && is_brief) (void)call.future.wait_for(0ms);
        if (call.is_released) CHECK(call.future.wait_for(forever));
        if (!call.is_released) CHECK_FALSE(call.future.wait_for(is_brief ? 0us : 200us));
        CHECK(call.future.ready() == call.is_released);
    }

    /// Some callbacks go on with a collective, and wait for it.
    template <class Awaited>
    void attach_callback(Awaited& awaited) {
        std::optional<ProcessSet> set;
        if (random_.one_in(3)) set = job_.world.duplicate();
        std::move(awaited.future).then([&awaited, &calls = callbacks_.emplace_back(), set](auto future) {
            if constexpr (std::is_same_v<Awaited, Call>) CHECK(awaited.is_released);
            CHECK(future.ready());
            awaited.check_outcome(std::move(future));
            if (set) CHECK(set->allreduce_value(1).get() == set->size());
            ++calls;
        });
    }

    void cancel(Call& call) {
        if (!call.is_receive() || call.error) {
            CHECK_FALSE(call.future.cancel());
        } else if (random_.one_in(2) && !call.is_released.exchange(true)) {
            call.error = Errc::cancelled;
            CHECK(call.future.cancel());
        } else {
            release(call);
            if (!call.future.cancel()) return;  // the message and the withdrawal race, and the message is never lost
            check_error(error_of(std::move(call.future)), Errc::cancelled);
            post_receive(call);
        }
    }

    void drop(Call& call) {
        if (call.error) return;
        const bool withdraws = call.is_receive() && !call.is_released.exchange(true);
        release(call);
        if (call.is_receive() && !withdraws) CHECK(call.future.wait_for(forever));
        call.future = {};
        CHECK(call.data[0] == (withdraws ? 0 : call.expected));
    }

    void choose() {
        Choice& choice = choices_.emplace_back();
        for (Call*& member : choice.members) member = random_.pick(held_);
        const auto& [first, second, third] = choice.members;
        if (second->future.ready()) choice.latest = 1;
        if (first->future.ready()) choice.latest = 0;
        choice.future = when_any(first->future, second->future, third->future);
    }

    void use_choice() {
        if (choices_.empty() || !choices_.back().future.valid()) return choose();
        Choice& choice = choices_.back();
        switch (random_.below(4)) {
        case 0: return attach_callback(choice);
        case 1: choice.future = {}; return;
        case 2: return release(*random_.pick(choice.members));
        default:
            if (choice.is_released()) return choice.check_outcome(std::move(choice.future));
            CHECK_FALSE(choice.future.wait_for(200us));
        }
    }

    Random random_;
    Job job_;
    Runtime other_{{.rank = 0, .size = 1}};
    std::deque<Call> calls_;
    std::vector<Call*> held_;
    std::deque<Choice> choices_;
    std::deque<std::atomic<int>> callbacks_;  // how often each has run
};

}  // namespace

TEST_CASE("random programs of then, when_any, wait_for, cancel and dropped futures agree with the reference") {
    for (const std::uint64_t seed : seeds()) {
        INFO("PROPERTY_SEED=", seed);
        Random programs(seed);
        for (const int steps : {20, 100, 1500, 3000}) {
            Program program(programs.bits());
            for (int step = 0; step < steps; ++step) program.step();
            program.finish();
        }
    }
}
