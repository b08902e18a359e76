// What tags and pending receives cost. Run it on two ranks: tutti run -n 2 build/benchmarks/messages
#include <array>
#include <cstdio>

#include "timing.hpp"

namespace {

void ping_pong(const tutti::ProcessSet& set, int tag) {
    std::array data{0.0};
    if (set.rank() == 0) set.send(data, 1, {.tag = tag}).get();
    set.receive(data, 1 - set.rank(), {.tag = tag}).get();
    if (set.rank() == 1) set.send(data, 0, {.tag = tag}).get();
}

/// All messages are sent before any is received. With `own_tags`, they are received in the opposite order.
void pile_up(const tutti::ProcessSet& set, int messages, bool own_tags = true) {
    std::vector<int> data(messages);
    std::vector<tutti::Future<>> calls;
    for (int index = 0; set.rank() == 0 && index < messages; ++index)
        calls.push_back(set.send(std::span(&data[index], 1), 1, {.tag = own_tags ? index : 0}));
    set.barrier().get();
    for (int index = messages - 1; set.rank() == 1 && index >= 0; --index)
        calls.push_back(set.receive(std::span(&data[index], 1), 0, {.tag = own_tags ? index : 0}));
    for (tutti::Future<>& call : calls) call.get();
    set.barrier().get();
}

/// How many times as long a pile of ten times `messages` takes. TCP may join the messages of a short burst into a few
/// packets, or may not, so each turn times ten of the smaller piles in a row.
double growth_from(const tutti::ProcessSet& world, int messages) {
    const auto ten_piles = [&] {
        for (int pile = 0; pile < 10; ++pile) pile_up(world, messages);
    };
    return 10 * benchmark::time_ratio(world, 1, [&] { pile_up(world, 10 * messages); }, ten_piles);
}

/// How many times as long a small allreduce takes while `receives` are pending on another set.
double slowdown_by_receives(const tutti::ProcessSet& world, int receives) {
    const tutti::ProcessSet other = world.duplicate();
    std::array data{0.0};
    const auto time_allreduce = [&] {
        return benchmark::time_calls(world, 20'000, [&] { world.allreduce(data).get(); });
    };
    std::vector<double> ratios(31);
    for (double& ratio : ratios) {
        const double alone = time_allreduce();
        std::vector<tutti::Future<int>> pending(receives);
        for (int tag = 0; tag < receives; ++tag)
            pending[tag] = other.receive_value<int>(1 - world.rank(), {.tag = tag});
        ratio = time_allreduce() / alone;
    }
    return benchmark::median(ratios);
}

}  // namespace

int main() {
    return tutti::run([](tutti::ProcessSet world) -> tutti::Task<> {
        if (world.size() != 2) throw std::invalid_argument("this benchmark takes two ranks");
        const auto report = [&](const char* what, double figure) {
            if (world.rank() == 0) std::printf("%-64s %.2f\n", what, figure);
        };
        int tag = 0;
        const auto same_tag = [&] { ping_pong(world, 0); };
        report("a message of 8 bytes, one way, in us", benchmark::time_calls(world, 50'000, same_tag) * 1e6 / 2);
        report("with a fresh tag, against the same tag",
               benchmark::time_ratio(world, 5000, [&] { ping_pong(world, ++tag); }, same_tag));
        report("10,000 pending tags, against 1,000", growth_from(world, 1000));
        report("100,000 pending tags, against 10,000", growth_from(world, 10'000));
        report(
            "10,000 pending tags, against as many messages with one tag",
            benchmark::time_ratio(world, 1, [&] { pile_up(world, 10'000); }, [&] { pile_up(world, 10'000, false); }));
        report("an allreduce beside 10,000 pending receives, against none", slowdown_by_receives(world, 10'000));
        co_return;
    });
}
