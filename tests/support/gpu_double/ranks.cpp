#include "ranks.hpp"

#include <cuda.h>
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <future>
#include <map>
#include <thread>

#include "rendezvous.hpp"

namespace tutti::gpu_double {
namespace {

class SharedBarrier {
public:
    explicit SharedBarrier(int size) {
        pthread_barrierattr_t attributes;
        pthread_barrierattr_init(&attributes);
        pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_barrier_init(get(), &attributes, size);
    }
    SharedBarrier(const SharedBarrier&) = delete;
    SharedBarrier& operator=(const SharedBarrier&) = delete;
    ~SharedBarrier() { munmap(page_, sizeof(pthread_barrier_t)); }

    pthread_barrier_t* get() const { return static_cast<pthread_barrier_t*>(page_); }

private:
    void* page_ = mmap(nullptr, sizeof(pthread_barrier_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
};

[[noreturn]] void be_rank(Rank& rank, const Scenario& scenario, const Descriptor& log) {
    dup2(log.get(), STDERR_FILENO);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGSEGV, SIG_DFL);
    alarm(30);
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "NCCL_COMM_BLOCKING", "NCCL_HOSTID", "NCCL_LAUNCH_ORDER_IMPLICIT"})
        unsetenv(name);
    scenario(rank);
    _exit(0);
}

std::string contents_of(const Descriptor& log) {
    std::string text(4096, '\0');
    text.resize(std::max<ssize_t>(0, pread(log.get(), text.data(), text.size(), 0)));
    return text;
}

}  // namespace

void expect(bool condition, Where where) {
    if (condition) return;
    std::fprintf(stderr, "%s:%u: not as expected\n", where.file_name(), where.line());
    _exit(1);
}

ncclComm_t Rank::join(bool blocking) {
    ok(cudaSetDevice(rank));
    ncclComm_t communicator = nullptr;
    if (blocking) {
        ok(ncclCommInitRank(&communicator, size, ids.at(ids_used++), rank));
    } else {
        communicator = begin_joining();
        ok(settle(communicator));
    }
    return communicator;
}

ncclComm_t Rank::begin_joining() {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t communicator = nullptr;
    expect(ncclCommInitRankConfig(&communicator, size, ids.at(ids_used++), rank, &config) == ncclInProgress);
    return communicator;
}

Ending run_ranks(int size, const Scenario& scenario) {
    const SharedBarrier barrier(size);
    Rank rank{.size = size, .barrier = barrier.get()};
    for (ncclUniqueId& id : rank.ids) ncclGetUniqueId(&id);

    std::fflush(stdout);
    std::map<pid_t, Descriptor> logs;
    for (; rank.rank < size; ++rank.rank) {
        Descriptor log(memfd_create("stderr", 0));
        const pid_t child = fork();
        REQUIRE(child >= 0);
        if (child == 0) be_rank(rank, scenario, log);
        logs[child] = std::move(log);
    }

    Ending ending;
    while (!logs.empty()) {
        int status = 0;
        const auto log = logs.extract(wait(&status));
        if (log.empty() || status == 0 || ending.status != 0) continue;
        ending = {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), contents_of(log.mapped())};
        for (const auto& [child, other] : logs) kill(child, SIGKILL);
    }
    return ending;
}

void check_passes(int size, const Scenario& scenario) {
    const Ending ending = run_ranks(size, scenario);
    INFO(size, " ranks: ", ending.error);
    CHECK(ending.status == 0);
}

void check_faults(int size, const std::string& rule, const Scenario& scenario) {
    const Ending ending = run_ranks(size, scenario);
    INFO("expected '", rule, "', got: ", ending.error);
    CHECK(ending.status == fault_status);
    CHECK(ending.error.starts_with("gpu double: "));
    CHECK(ending.error.find(rule) != std::string::npos);
    CHECK(ending.error.find('\n') == ending.error.size() - 1);
}

void check_rule(int size, const std::string& rule, const std::function<void(Rank&, bool)>& scenario) {
    INFO(rule);
    check_faults(size, rule, [&](Rank& rank) { scenario(rank, true); });
    check_passes(size, [&](Rank& rank) { scenario(rank, false); });
}

void change_settings(const std::function<void(Settings&)>& change) {
    Settings settings = control()->settings();
    change(settings);
    control()->configure(settings);
}

ncclResult_t settle(ncclComm_t communicator) {
    while (true) {
        ncclResult_t result = ncclSuccess;
        ok(ncclCommGetAsyncError(communicator, &result));
        if (result != ncclInProgress) return result;
        std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
}

bool hangs(cudaStream_t stream) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return cudaStreamQuery(stream) == cudaErrorNotReady;
}

void expect_blocked(const std::function<void()>& call, const std::function<void()>& release) {
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    const auto returned = std::async(std::launch::async, [&] {
        cuCtxSetCurrent(context);
        call();
    });
    expect(returned.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
    release();
}

void await_count(std::size_t Counters::* counter) {
    while (control()->counters().*counter == 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

cudaStream_t new_stream(unsigned flags) {
    cudaStream_t stream = nullptr;
    ok(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

cudaStream_t new_urgent_stream() {
    int highest = 0;
    ok(cudaDeviceGetStreamPriorityRange(nullptr, &highest));
    cudaStream_t stream = nullptr;
    ok(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest));
    return stream;
}

cudaEvent_t new_event() {
    cudaEvent_t event = nullptr;
    ok(cudaEventCreate(&event));
    return event;
}

}  // namespace tutti::gpu_double
