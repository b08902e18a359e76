#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <stdexcept>

#include "job/runtime/jobs_from_code.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::test;

namespace {

Error error_of_joining(const Config& config) {
    return error_of([&] { const Runtime runtime(config); });
}

std::vector<std::string> all_variables() {
    std::vector<std::string> variables;
    for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
    return variables;
}

std::ptrdiff_t open_files() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), std::filesystem::directory_iterator());
}

struct BrokenStore final : Store {
    void set(std::string_view /*key*/, std::string_view /*value*/) override { throw std::runtime_error("no room"); }
    std::optional<std::string> get(std::string_view /*key*/, std::chrono::milliseconds /*wait*/) override { throw 7; }
};

struct GarblingStore final : MemoryStore {
    std::optional<std::string> get(std::string_view /*key*/, std::chrono::milliseconds /*wait*/) override {
        return "rubbish";
    }
};

}  // namespace

TEST_CASE("a store makes a job beside the launcher's, with ranks of its own, and leaves the environment alone") {
    const JobWithStores job;
    const std::vector<std::string> before = all_variables();
    const Config config = job.config("job", 1 - job.rank, 2);
    Runtime runtime(config);
    CHECK(runtime.world().rank() == 1 - job.rank);
    CHECK(runtime.transport_to(job.rank) == job.runtime.transport_to(1 - job.rank));
    CHECK(config.store.use_count() == 1);
    check_sum(runtime);
    check_sum(job.runtime);
    runtime.leave();
    CHECK(all_variables() == before);
}

TEST_CASE("an address and a key make a job, again and again") {
    const Job job;
    const std::string address = job.world.broadcast_value(own_address(29400)).get();
    for (int turn = 0; turn < 4; ++turn) {
        Runtime runtime({.rank = job.rank, .size = 2, .coordinator = address, .key = "secret"});
        check_sum(runtime);
        if (turn % 2 == job.rank) pause_for(20ms);
        runtime.leave();
    }
    check_sum(Runtime({.coordinator = address, .key = "secret"}));  // the launcher gives the rank and the size
}

TEST_CASE("one store serves one job after another, even while the earlier job runs") {
    const JobWithStores job;
    const Config config = job.config("job", job.rank, 2);
    for (int turn = 0; turn < 2; ++turn) {
        if (job.rank == 0) pause_for(20ms);  // so that the other finds the old entry
        const Runtime first(config);
        if (job.rank == 0) pause_for(20ms);
        const Runtime second(config);
        check_sum(first);
        check_sum(second);
    }
}

TEST_CASE("a rank that finds an earlier job of another size at its address waits for its own") {
    const Config config{.rank = 0, .size = 2, .coordinator = own_address(29410), .key = "secret"};
    on_threads(3, [&](int rank) {
        Config own = config;
        own.rank = rank;
        for (const int size : {3, 2}) {
            if (rank >= size) return;
            own.size = size;
            const Runtime runtime(own);
            check_sum(runtime);
            if (rank == 0) pause_for(50ms);  // so that rank 1 finds the earlier job
        }
    });
}

TEST_CASE("a new process that finds the entry of a smaller job that runs waits for its own") {
    const JobWithStores job;
    std::vector<std::unique_ptr<Runtime>> earlier(2);
    if (job.rank == 0)
        on_threads(2, [&](int rank) { earlier[rank] = std::make_unique<Runtime>(job.config("job", rank, 2)); });
    job.world.barrier().get();
    if (job.rank == 0) pause_for(50ms);  // so that the other finds the old entry
    on_threads(1 + job.rank, [&](int thread) { check_sum(Runtime(job.config("job", job.rank + thread, 3))); });
}

TEST_CASE("an old entry whose port a silent program has does not keep a rank from joining") {
    const int silent = ::socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    REQUIRE(::bind(silent, reinterpret_cast<sockaddr*>(&address), size) == 0);
    REQUIRE(::listen(silent, 16) == 0);
    REQUIRE(::getsockname(silent, reinterpret_cast<sockaddr*>(&address), &size) == 0);

    const auto store = std::make_shared<MemoryStore>();
    store->set("tutti/coordinator", "old/127.0.0.1:" + std::to_string(ntohs(address.sin_port)));
    on_threads(2, [&](int rank) {
        pollfd called{silent, POLLIN, 0};
        if (rank == 0) CHECK(::poll(&called, 1, 20'000) == 1);
        Config config = config_with(store, rank, 2);
        config.startup_timeout = 20s;
        check_sum(Runtime(config));
    });
    ::close(silent);
}

TEST_CASE("ranks on threads of several processes form one job") {
    const JobWithStores job;
    on_threads(2, [&](int thread) {
        Runtime runtime(job.config("job", 2 * job.rank + thread, 4));
        const ProcessSet world = runtime.world();
        CHECK(runtime.transport_to(world.rank() ^ 1) == "shm");
        check_sum(runtime);

        MappedVector<int> mapped(300'000, world.rank());
        std::vector<int> all(4 * mapped.size());
        world.allgather(mapped, all).get();
        CHECK(all[2 * mapped.size()] == 2);
        world.allreduce(mapped).get();
        CHECK(mapped.back() == 6);
        for (int turn = 0; turn < 50; ++turn)
            CHECK(world.allgather_value(std::string(world.rank(), 'x')).get().back() == "xxx");
        CHECK(runtime.run([]() -> Task<int> { co_return co_await offload([] { return 7; }); }()) == 7);
        runtime.leave();
    });
}

TEST_CASE("a job that has ended leaves no open file, whichever rank leaves last") {
    const auto run_job = [](int last) {
        const auto store = std::make_shared<MemoryStore>();
        std::atomic<bool> has_first_left = false;
        on_threads(2, [&](int rank) {
            Runtime runtime(config_with(store, rank, 2));
            if (rank == last) CHECK(comes_true([&] { return has_first_left.load(); }));
            runtime.leave();
            has_first_left = true;
        });
    };
    run_job(0);
    const std::ptrdiff_t before = open_files();
    for (const int last : {0, 1, 1}) run_job(last);
    CHECK(comes_true([&] { return open_files() <= before; }));
}

TEST_CASE("a job of one needs neither an address nor a store") {
    const Job job;
    const Runtime first({.rank = 0, .size = 1});
    const Runtime second(config_with(std::make_shared<BrokenStore>(), 0, 1));
    check_sum(first);
    check_sum(second);
}

TEST_CASE("a config that is incomplete or contradicts itself is refused") {
    const auto store = std::make_shared<MemoryStore>();
    const auto check_refused = [](const Config& config, std::string_view part) {
        check_error(error_of_joining(config), Errc::invalid_argument, {part});
    };
    check_refused({.size = 2, .store = store}, "Config::rank has no value");
    check_refused({.rank = 0, .store = store}, "Config::size has no value");
    check_refused({.rank = 2, .size = 2, .store = store}, "Config::rank = 2");
    check_refused({.rank = -1, .size = 2, .store = store}, "Config::rank = -1");
    check_refused({.rank = 0, .size = 0, .store = store}, "Config::size = 0");
    check_refused({.rank = 0, .size = 3}, "Config::coordinator has no value");
    check_refused({.rank = 0, .size = 2, .coordinator = "nowhere"}, "is not an address");
    check_refused({.rank = 0, .size = 2, .coordinator = "@job", .key = ""}, "Config::key is empty");
    check_refused({.rank = 0, .size = 2, .coordinator = "@job", .store = store}, "cannot be given with a store");
}

TEST_CASE("a store that throws, garbles or never answers is an error") {
    const auto broken = std::make_shared<BrokenStore>();
    check_error(error_of_joining(config_with(broken, 0, 2)), Errc::system, {"store's set", "no room"});
    check_error(error_of_joining(config_with(broken, 1, 2)), Errc::system, {"store's get", "unknown type"});
    check_error(error_of_joining(config_with(std::make_shared<GarblingStore>(), 1, 2)), Errc::invalid_argument,
                {"not what rank 0 has set"});

    Config silent = config_with(std::make_shared<MemoryStore>(), 1, 2);
    silent.startup_timeout = 50ms;
    const Error error = error_of_joining(silent);
    check_error(error, Errc::timeout, {"rank 0 has not put its address in the store"});
    CHECK(error.ranks() == std::vector{0});
}

TEST_CASE("a missing rank is named, and one that comes after the job has given up is told so") {
    Config config = config_with(std::make_shared<MemoryStore>(), 0, 2);
    config.startup_timeout = 300ms;
    const Error error = error_of_joining(config);
    CHECK(error.code() == Errc::timeout);
    CHECK(error.ranks() == std::vector{1});
    config.rank = 1;
    check_error(error_of_joining(config), Errc::timeout, {"rank 0 has ended"});
}

TEST_CASE("a rank 0 whose entry another rank 0 has replaced is told so, and the other's job starts") {
    const auto store = std::make_shared<MemoryStore>();
    std::atomic<int> told = 0;
    on_threads(3, [&](int thread) {
        Config config = config_with(store, thread / 2, 2);
        config.startup_timeout = 10min;  // longer than `comes_true` waits
        if (config.rank == 1) CHECK(comes_true([&] { return told > 0; }));
        try {
            check_sum(Runtime(config));
        } catch (const Error& error) {
            check_error(error, Errc::invalid_argument, {"another rank 0"});
            ++told;
        }
    });
    CHECK(told == 1);
}

TEST_CASE("a repeated rank and a wrong key are turned away, and the job starts without them") {
    const auto store = std::make_shared<MemoryStore>();
    const auto config_of = [&](int rank, const char* key = "secret") {
        Config config = config_with(store, rank, 3);
        config.key = key;
        return config;
    };
    std::atomic<int> refused = 0;
    on_threads(4, [&](int thread) {
        if (thread == 3) {
            check_error(error_of_joining(config_of(2, "other")), Errc::invalid_argument, {"key"});
            CHECK(comes_true([&] { return refused > 0; }));
        }
        try {
            check_sum(Runtime(config_of(std::array{0, 1, 1, 2}.at(thread))));
        } catch (const Error& error) {
            check_error(error, Errc::invalid_argument, {"rank 1 is in the job already"});
            ++refused;
        }
    });
    CHECK(refused == 1);
}
