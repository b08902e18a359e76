// What further runtimes cost. Each rank joins ten jobs through a store, one after another, and then idles.
//
//     tutti run -n 2 build/benchmarks/runtimes
#include <tutti/tutti.hpp>

#include <chrono>
#include <cstdio>
#include <ctime>
#include <deque>
#include <thread>

namespace {

/// Passes the entry through the launcher's job, so that the store adds almost nothing to the time.
class BroadcastStore final : public tutti::Store {
public:
    explicit BroadcastStore(const tutti::ProcessSet& set) noexcept : set_(set) {}

    void set(std::string_view /*key*/, std::string_view value) override {
        (void)set_.broadcast_value(std::string(value)).get();
    }

    std::optional<std::string> get(std::string_view /*key*/, std::chrono::milliseconds /*wait*/) override {
        if (!value_) value_ = set_.broadcast_value(std::string()).get();
        return value_;
    }

private:
    tutti::ProcessSet set_;
    std::optional<std::string> value_;
};

/// The share of one core that the process uses while its main thread sleeps.
double idle_load() {
    constexpr std::chrono::seconds period{3};
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(period);
    return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / period.count();
}

}  // namespace

int main() try {
    constexpr int count = 10;
    const tutti::Runtime launched;
    const tutti::ProcessSet world = launched.world();
    const double load_before = idle_load();

    world.barrier().get();
    const auto start = std::chrono::steady_clock::now();
    std::deque<tutti::Runtime> runtimes;
    for (int job = 0; job < count; ++job) {
        runtimes.emplace_back(tutti::Config{.interface = "lo",
                                            .rank = world.rank(),
                                            .size = world.size(),
                                            .store = std::make_shared<BroadcastStore>(world)});
        runtimes.back().world().barrier().get();
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

    const double load = (idle_load() - load_before) / count;
    std::printf("rank %d: %d runtimes started in %.3f s, and each idles at %.3f%% of a core\n", world.rank(), count,
                time.count(), 100 * load);
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
