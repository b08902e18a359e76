#include "base/helpers.hpp"

#include <pthread.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "base/relax.hpp"
#include "base/signal_block.hpp"

namespace tutti::detail {

/// Thread 0 is the caller, and thread i does part i. So a core gets the same part of each step, which it may have
/// cached.
class Helpers::Team : public std::enable_shared_from_this<Team> {
public:
    struct Job {
        const void* work = nullptr;
        Invoke invoke = nullptr;
        std::size_t count = 0;
        std::size_t part_length = 0;
        std::size_t parts = 0;
        std::fenv_t arithmetic{};
    };

    explicit Team(int threads) : slots_(threads) { ::sched_getaffinity(0, sizeof cpus_, cpus_.data()); }

    std::size_t size() const noexcept { return slots_.size(); }

    void run(const Job& job) noexcept {
        job_ = job;
        for (std::size_t part = 1; part < job.parts; ++part)
            slots_[part].state.store(offered, std::memory_order_release);
        perform(0);
        for (std::size_t part = job.parts - 1; part > 0; --part) {
            if (slots_[part].take_offer(idle)) perform(part, false);
        }
        for (std::size_t part = 1; part < job.parts; ++part) {
            const auto has_ended = [&] { return slots_[part].state.load(std::memory_order_acquire) == idle; };
            if (spin_until(has_ended)) continue;
            while (!has_ended()) ::sched_yield();  // the helper may be waiting for this core
        }
    }

    void stop() noexcept {
        for (Slot& slot : slots_) {
            slot.state = stopped;
            slot.wake();
        }
    }

private:
    enum State : int { idle, offered, working, stopped };

    struct alignas(128) Slot {
        bool take_offer(State next) noexcept {
            State expected = offered;
            return state.load(std::memory_order_relaxed) == offered && state.compare_exchange_strong(expected, next);
        }

        void wake() noexcept {
            if (is_asleep != 0 && is_asleep.exchange(0) != 0) is_asleep.notify_one();
        }

        std::atomic<State> state = idle;
        std::atomic<int> is_asleep = 0;  ///< An `int`, since the kernel can wait on that.
        bool was_started = false;
    };

    // A wake-up is a system call, so each thread wakes only so many others.
    static constexpr std::size_t fan_out = 8;

    // Longer than the gap between two steps of an operation, and about what a sleep and a wake-up cost.
    static constexpr std::chrono::microseconds longest_spin{50};

    template <class Condition>
    static bool spin_until(Condition holds) noexcept {
        if (holds()) return true;
        const auto end = std::chrono::steady_clock::now() + longest_spin;
        for (; !holds(); relax()) {
            if (std::chrono::steady_clock::now() > end) return false;
        }
        return true;
    }

    void perform(std::size_t part, bool recruits = true) noexcept {
        const std::size_t end = recruits ? std::min((part + 1) * fan_out + 1, job_.parts) : 0;
        for (std::size_t helper = part * fan_out + 1; helper < end; ++helper) recruit(helper);
        const std::size_t first = part * job_.part_length;
        job_.invoke(job_.work, first, std::min(job_.part_length, job_.count - first));
    }

    void recruit(std::size_t helper) noexcept try {
        if (slots_[helper].was_started) return slots_[helper].wake();
        slots_[helper].was_started = true;
        const SignalBlock block;
        std::thread([team = shared_from_this(), helper] { team->serve(helper); }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller does this helper's parts
    }

    void serve(std::size_t helper) noexcept {
        ::pthread_setname_np(::pthread_self(), "tutti-helper");
        ::sched_setaffinity(0, sizeof cpus_, cpus_.data());  // OpenMP may have pinned the thread that started this one
        for (Slot& slot = slots_[helper]; slot.state != stopped;) {
            if (slot.take_offer(working)) {
                std::fesetenv(&job_.arithmetic);
                perform(helper);
                slot.state.store(idle, std::memory_order_release);
            } else if (!spin_until([&] { return slot.state.load(std::memory_order_relaxed) != idle; })) {
                slot.is_asleep = 1;
                if (slot.state == idle) slot.is_asleep.wait(1);
                slot.is_asleep = 0;
            }
        }
    }

    std::vector<Slot> slots_;
    std::array<cpu_set_t, 8> cpus_{};
    alignas(128) Job job_;
};

Helpers::Helpers(int threads, std::size_t own_cache)
    : team_(std::make_shared<Team>(threads)), least_bytes_(least_bytes(own_cache)) {}

Helpers::~Helpers() { team_->stop(); }

void Helpers::share_parts(std::size_t count, std::size_t item_bytes, const void* work, Invoke invoke) noexcept {
    if (!would_share(count * item_bytes)) return invoke(work, 0, count);
    const auto divide_up = [](std::size_t value, std::size_t divisor) { return (value + divisor - 1) / divisor; };
    const std::size_t least_part_bytes = least_bytes_ / 8;  // some microseconds of work
    const std::size_t most_parts = std::min(team_->size(), count * item_bytes / least_part_bytes);
    const std::size_t part_length = divide_up(count, most_parts * granule) * granule;
    Team::Job job{work, invoke, count, part_length, divide_up(count, part_length)};
    std::fegetenv(&job.arithmetic);
    team_->run(job);
}

}  // namespace tutti::detail
