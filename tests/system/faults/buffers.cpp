// One rank gives up operations in the middle, and at once frees or unmaps their buffers. A later touch of its own is a
// crash or AddressSanitizer's report, and a peer that goes on reading them has a wrong result.
#include <stdexcept>
#include <thread>

#include "exercise.hpp"
#include "rank.hpp"

namespace faults {

namespace {

using Delay = std::chrono::microseconds;

/// Two operations, which run side by side where there are lanes.
struct Couple {
    Couple(const tutti::ProcessSet& set, const Exercise::Plan& plan)
        : first(set, plan),
          second(set, {Exercise::Kind::allreduce, plan.block / 2, plan.salt + 1, plan.memory, plan.timeout}) {}

    Exercise first;
    Exercise second;
};

tutti::Task<> own_and_await(tutti::ProcessSet set, Exercise::Plan plan) {
    Couple couple(set, plan);
    co_await couple.first.finish_on_loop();
    co_await couple.second.finish_on_loop();
}

tutti::Task<> destroy_after(tutti::Task<> task, Delay delay) {
    tutti::Task<> doomed = std::move(task);
    tutti::detail::Starter::start(doomed);
    co_await tutti::sleep_for(delay);
}

void give_up(tutti::Runtime& runtime, const tutti::ProcessSet& set, const std::string& way, Exercise::Plan plan) {
    const Delay delay(plan.salt * 337 % 1500);
    if (way == "coroutine") return runtime.run(destroy_after(own_and_await(set, plan), delay));
    if (way == "time-out") plan.timeout = std::chrono::milliseconds(1);
    try {
        Couple couple(set, plan);
        std::this_thread::sleep_for(delay);
        if (way == "exception") throw std::domain_error("the rank's own");
        if (way == "abort") set.abort("it has had enough");
        if (way == "drop") {
            couple.second.drop();
            return couple.first.drop();
        }
        couple.first.finish();
        couple.second.finish();
    } catch (const std::domain_error&) {  // NOLINT(bugprone-empty-catch): unwinding has done what is tested
    }
}

}  // namespace

/// Arguments: the way to give up, and perhaps the words in a block.
void give_up_buffers(const Arguments& arguments) {
    const std::string& way = arguments.at(0);
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    // The first two kinds are those that lend, so they come again with another sort of memory.
    for (int round = 0; round < Exercise::kinds + 2; ++round) {
        const tutti::ProcessSet set = world.duplicate({.lanes = 1 + round / 2 % 3, .hierarchical = round % 4 < 3});
        const int quitter = round % world.size();
        const auto attempt = [&](int number) {
            const Exercise::Plan plan{.kind = static_cast<Exercise::Kind>(round % Exercise::kinds),
                                      .block = arguments.size() > 1 ? std::stoul(arguments[1]) : 100'000,
                                      .salt = static_cast<std::uint32_t>(round + 100 * number),
                                      .memory = static_cast<Memory>(round % 3)};
            if (set.rank() == quitter) {
                give_up(runtime, set, way, plan);
            } else {
                // Ever later, so that an attempt comes that does not finish in time.
                if (set.rank() == (quitter + 1) % set.size())
                    std::this_thread::sleep_for(std::chrono::milliseconds(number * number));
                runtime.run(own_and_await(set, plan));
            }
            set.barrier().get();
        };
        if (way == "drop") {
            attempt(0);
        } else {
            require_error(way == "time-out" ? tutti::Errc::timeout : tutti::Errc::aborted, [&] {
                for (int number = 0; number < 40; ++number) attempt(number);
            });
        }
        world.barrier().get();
    }
    exercise_all(world);
    runtime.leave();
}

}  // namespace faults
