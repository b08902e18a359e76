// A farm of workers that count primes. Try it with: tutti run -n 4 farm
//
// Rank 0 hands out ranges of numbers. Ranges differ in cost, so the next one goes to whichever worker reports first.
#include <tutti/tutti.hpp>

#include <array>
#include <cstdio>
#include <optional>
#include <stdexcept>

namespace {

constexpr int limit = 1'000'000;
constexpr int range_length = 10'000;

/// The first number of a range, or nothing to stop the worker.
using Order = std::optional<int>;

bool is_prime(int number) {
    for (int divisor = 2; divisor * divisor <= number; ++divisor) {
        if (number % divisor == 0) return false;
    }
    return number >= 2;
}

tutti::Task<> hand_out(tutti::ProcessSet world) {
    int primes = 0;
    int next = 0;
    for (int working = world.size() - 1; working > 0;) {
        std::array<int, 1> report{};
        const tutti::Received received = co_await world.receive_up_to(report, tutti::any_rank);
        primes += report[0];
        const Order order = next < limit ? Order(next) : std::nullopt;
        co_await world.send_value(order, received.from);
        next += range_length;
        if (!order) --working;
    }
    std::printf("there are %d primes below %d\n", primes, limit);
}

tutti::Task<> work(tutti::ProcessSet world) {
    std::array<int, 1> report{};  // the first has no primes, and only asks for work
    for (int ranges = 0;; ++ranges) {
        co_await world.send(report, 0);
        const Order order = co_await world.receive_value<Order>(0);
        if (!order) {
            std::printf("worker %d has done %d ranges\n", world.rank(), ranges);
            co_return;
        }
        report[0] = 0;
        for (int number = *order; number < *order + range_length; ++number) report[0] += is_prime(number) ? 1 : 0;
    }
}

tutti::Task<> farm(tutti::ProcessSet world) {
    if (world.size() < 2) throw std::runtime_error("the farm needs at least two ranks: try `tutti run -n 4 farm`");
    return world.rank() == 0 ? hand_out(world) : work(world);
}

}  // namespace

int main() { return tutti::run(farm); }
