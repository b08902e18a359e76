// The ways in which NCCL and CUDA can hold up, harm or slow their callers.
#include <nccl.h>

#include <future>

#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;
using gpu_double::Counters;
using gpu_double::Stall;

namespace {

/// Long enough for another of NCCL's algorithms than that of the calls on 100 elements.
constexpr std::size_t unconnected_count = 5000;

std::vector<std::string> nccl_variables() {
    std::vector<std::string> found;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        if (std::string_view(*entry).starts_with("NCCL_")) found.emplace_back(*entry);
    }
    return found;
}

const std::vector<std::string> nccl_variables_at_start = nccl_variables();

template <class Function>
Function* nccl_function(const char* name) {
    return reinterpret_cast<Function*>(dlsym(dlopen("libnccl.so.2", RTLD_NOW), name));
}

void stall(unsigned kinds) {
    configure_double([&](gpu_double::Settings& settings) { settings.stalled = kinds; });
}

void connect_lazily() {
    configure_double([](gpu_double::Settings& settings) { settings.connects_lazily = true; });
}

/// Its world has a communicator, but an allreduce of `data` needs a new connection.
struct UnconnectedJob : GpuJob {
    UnconnectedJob() : GpuJob({.lanes = 1}) {
        connect_lazily();
        warm_up<int>(world, 100);
    }

    ProcessSet other = world.duplicate();
    Array<int> data{*this, unconnected_count, 1};
};

bool reaches(std::size_t Counters::* counter, std::size_t value) {
    return comes_true([&] { return the_double()->counters().*counter == value; });
}

}  // namespace

TEST_CASE("an error that comes after a kernel has ended well reaches all members") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job({.lanes = 1});
    const Array<int> data(job, 100, job.rank);
    job.world.broadcast(data.all()).get();
    the_double()->clear();
    if (job.rank == 0) the_double()->lose_kernel(1);
    Future<> sent = job.world.broadcast(data.all(), {.timeout = 20s});
    if (job.rank == 0) {
        CHECK(comes_true([] { return work_done()["ncclBroadcast"] == 1; }));
        (void)sent.wait_for(100ms);
        the_double()->report_losses();
    }
    const Error error = error_of(std::move(sent));
    check_error(error, Errc::system, {"NCCL"});
    CHECK(error.ranks() == std::vector{0});
}

TEST_CASE("NCCL's variables are left alone") {
    const GpuJob job;
    job.warm_up(job.world);
    CHECK(nccl_variables() == nccl_variables_at_start);
}

TEST_CASE("the program may launch on a communicator of its own while tutti launches") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    ncclUniqueId id;
    ncclComm_t own = nullptr;
    REQUIRE(nccl_function<decltype(ncclGetUniqueId)>("ncclGetUniqueId")(&id) == ncclSuccess);
    REQUIRE(nccl_function<decltype(ncclCommInitRank)>("ncclCommInitRank")(&own, 1, id, 0) == ncclSuccess);
    const Array<int> tuttis(job, 100, job.rank + 1);
    const Array<int> programs(job, 1, 7);

    stall(Stall::launches);
    auto reduced = std::async(std::launch::async, [&] { job.world.allreduce(tuttis.all()).get(); });
    CHECK(reaches(&Counters::stalled_calls, 1));
    auto launched = std::async(std::launch::async, [&] {
        cudaSetDevice(job.device);
        int* data = programs.span().data();
        return nccl_function<decltype(ncclAllReduce)>("ncclAllReduce")(data, data, 1, ncclInt, ncclSum, own,
                                                                       job.stream);
    });
    CHECK(reaches(&Counters::stalled_calls, 2));
    stall(0);
    reduced.get();
    CHECK(launched.get() == ncclSuccess);
    CHECK(std::pair(tuttis.read().back(), programs.read().back()) == std::pair(job.triangle(), 7));
    CHECK(nccl_function<decltype(ncclCommDestroy)>("ncclCommDestroy")(own) == ncclSuccess);
}

TEST_CASE("beside a frozen neighbour, every lane's kernel and a blocked launch end, and other sets go on") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    connect_lazily();
    const ProcessSet doomed = job.world.duplicate({.lanes = 2});
    for (const ProcessSet& set : {doomed, job.world}) job.warm_up<int>(set, 100);
    const Array<int> data(job, 200 + unconnected_count, job.rank + 1);
    const Array<int> later(job, 100, job.rank + 1);
    job.world.barrier().get();
    if (job.rank == 0) {
        stall(Stall::endings);
        std::array calls{doomed.allreduce(data.part(0, 100)), doomed.allreduce(data.part(100, 100)),
                         doomed.allreduce(data.part(200, unconnected_count), {.timeout = 300ms})};
        CHECK(comes_true([&] { return std::ranges::all_of(calls, &Future<>::ready); }));
        for (Future<>& call : calls) check_error(error_of(std::move(call)), Errc::timeout);
        job.cue_others();
    } else {
        job.await_cue();
    }
    job.world.allreduce(later.all()).get();
    CHECK(later.read().back() == job.triangle());
    stall(0);
}

TEST_CASE("host calls and deadlines go on while a call of CUDA stalls") {
    SKIP_IF(the_double() == nullptr);
    for (const Stall kind : {Stall::setup, Stall::launches, Stall::queries, Stall::copies}) {
        INFO("stalled: ", kind);
        const GpuJob job;
        const ProcessSet on_device = job.world.duplicate();
        const ProcessSet deserted = job.world.duplicate();
        const Array<int> data(job, 100, 1 << job.rank);
        stall(kind);
        auto reduced = std::async(std::launch::async, [&] {
            on_device.allreduce(data.all(), {.op = kind == Stall::copies ? Op::bit_or : Op::sum}).get();
        });
        CHECK(comes_true([] { return the_double()->counters().stalled_calls > 0; }));

        if (job.rank == 0) check_error(error_of(deserted.barrier({.timeout = 50ms})), Errc::timeout);
        std::array on_host{job.rank + 1};
        job.world.allreduce(on_host).get();
        CHECK(on_host[0] == job.triangle());
        stall(0);
        reduced.get();
        CHECK(data.read().back() == (1 << job.size) - 1);
    }
}

TEST_CASE("NCCL makes no thread for a launch") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    for (int turn = 0; turn < 3; ++turn) job.warm_up(job.world);
    CHECK(the_double()->counters().kernels >= 3);
    CHECK(the_double()->counters().launch_threads == 0);
}

TEST_CASE("averages and scaled sums are plain sums to NCCL") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    job.warm_up(job.world);
    the_double()->clear();
    job.warm_up<float>(job.world, 10, {.op = Op::average});
    job.warm_up<float16>(job.world, 10, {.op = Op::average});
    job.warm_up<bfloat16>(job.world, 10, {.prescale = 0.5, .postscale = 3});
    CHECK(work_done()["ncclAllReduce"] == 3 * job.world.lanes());
    CHECK(the_double()->counters().premultiplied_sums == 0);
}

TEST_CASE(
    "a launch that needs a new connection holds up neither its caller nor other sets, and the next waits for none") {
    SKIP_IF(the_double() == nullptr);
    const UnconnectedJob job;
    for (const bool is_connected : {false, true}) {
        if (job.rank != 0) job.other.barrier().get();
        Future<> reduced = job.world.allreduce(job.data.all());
        Future<> handed = job.hand_over(reduced);
        if (job.rank == 0) {
            CHECK(handed.ready() == is_connected);
            job.other.barrier().get();
        }
        handed.get();
        reduced.get();
    }
    CHECK(job.data.read().back() == job.size * job.size);
}

TEST_CASE("a message does not wait in a hardware queue behind a kernel that waits for it") {
    SKIP_IF(the_double() == nullptr);
    const GpuJob job;
    configure_double([](gpu_double::Settings& settings) { settings.shares_queues = true; });
    job.warm_up<int>(job.world, 100);
    for (const bool is_received_on_device : {false, true}) {
        const Array<int> sum(job, 100, job.rank + 1);
        const Array<int> message(job, 100, job.rank, job.rank != 0 || is_received_on_device);
        finish_stream(job.stream);
        if (job.rank == 0) job.world.receive(message.all(), 1, {.timeout = 20s}).get();
        Future<> reduced = job.world.allreduce(sum.all());
        if (job.rank == 1) job.world.send(message.all(), 0).get();
        reduced.get();
        CHECK(sum.read().back() == job.triangle());
        CHECK(message.read().back() == std::max(job.rank, 1));
    }
}

TEST_CASE("a deadline ends a blocked launch, with a revoke where NCCL has one") {
    SKIP_IF(the_double() == nullptr);
    const UnconnectedJob job;
    job.other.barrier().get();
    if (job.rank == 0) {
        Future<> reduced = job.world.allreduce(job.data.all());
        CHECK(reaches(&Counters::waiting_launches, 1));
        check_error(error_of(job.world.barrier({.timeout = 50ms})), Errc::timeout);
        check_error(error_of(std::move(reduced)), Errc::timeout);
        CHECK(reaches(&Counters::live_communicators, 0));
        CHECK(the_double()->counters().revokes == (job.settings.nccl_version >= NCCL_VERSION(2, 28, 7) ? 1 : 0));
    }
    job.other.barrier().get();
}
