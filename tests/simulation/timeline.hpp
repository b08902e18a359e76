// Virtual time and seeded chance. Nothing else in the simulation varies, so a seed replays a run exactly.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include "base/mix.hpp"
#include "base/ranks.hpp"
#include "base/text.hpp"

namespace tutti::detail::simulation {

using namespace std::chrono_literals;
using Time = std::chrono::microseconds;

inline constexpr Time never = 1000h;

/// The standard's distributions differ between libraries, and a seed must not.
class Random {
public:
    explicit Random(std::uint64_t seed) : seed_(mix(mix(seed, 1), 2)) {}

    std::uint64_t word() { return mix(mix(seed_, ++draws_), seed_); }
    int below(int end) { return static_cast<int>((word() >> 16) % static_cast<std::uint64_t>(end)); }
    int between(int least, int most) { return least + below(most - least + 1); }
    bool one_in(int many) { return below(many) == 0; }
    Time up_to(Time most) { return Time(between(0, static_cast<int>(most.count()))); }

    template <class T>
    T among(std::initializer_list<T> choices) {
        return choices.begin()[below(static_cast<int>(choices.size()))];
    }

private:
    std::uint64_t seed_;
    std::uint64_t draws_ = 0;
};

class Timeline {
public:
    explicit Timeline(bool logs) : logs_(logs) {}

    Time now() const { return now_; }

    /// Events of the same moment keep their order.
    void at(Time time, std::function<void()> action) {
        events_.push_back({std::max(time, now_), ++count_, std::move(action)});
        std::ranges::push_heap(events_, is_later);
    }

    void after(Time delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }

    /// Returns false if there is no event left.
    bool advance() {
        if (events_.empty()) return false;
        std::ranges::pop_heap(events_, is_later);
        const Event event = std::move(events_.back());
        events_.pop_back();
        now_ = event.time;
        event.action();
        return true;
    }

    template <class... Arguments>
    void note(int rank, fmt::format_string<Arguments...> text, Arguments&&... arguments) const {
        if (!logs_) return;
        fmt::print("{:>9} us  rank {} {}\n", now_.count(), rank,
                   fmt::format(text, std::forward<Arguments>(arguments)...));
    }

private:
    struct Event {
        Time time;
        std::uint64_t number;
        std::function<void()> action;
    };

    static constexpr auto is_later = [](const Event& one, const Event& other) {
        return one.time != other.time ? one.time > other.time : one.number > other.number;
    };

    std::vector<Event> events_;
    Time now_{};
    std::uint64_t count_ = 0;
    bool logs_;
};

}  // namespace tutti::detail::simulation
