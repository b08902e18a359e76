#include "state.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <sstream>

namespace tutti::gpu_double {
namespace {

constexpr std::size_t list_limit = 65536;

thread_local const char* current_function = nullptr;

/// By the start of their names. NCCL's launches and endings stall later in their calls.
constexpr std::array<std::pair<std::string_view, Stall>, 9> stallable_functions{{
    {"cudaEventQuery", Stall::queries},
    {"cudaStreamQuery", Stall::queries},
    {"cudaMemcpy", Stall::copies},
    {"cuLaunchKernel", Stall::launches},
    {"cudaGraphLaunch", Stall::launches},
    {"cudaSetDevice", Stall::setup},
    {"cudaStreamCreate", Stall::setup},
    {"cudaMalloc", Stall::setup},
    {"cudaHostAlloc", Stall::setup},
}};

std::istream& operator>>(std::istream& text, Breakdown& breakdown) {
    std::string word;
    text >> word;
    breakdown = word == "hang" ? Breakdown::hang : word == "junk" ? Breakdown::junk : Breakdown::either;
    if (breakdown == Breakdown::either && word != "either") text.setstate(std::ios::failbit);
    return text;
}

template <class Value>
void read_setting(const std::string& name, Value& value) {
    const char* given = std::getenv(name.c_str());
    if (given == nullptr || *given == '\0') return;
    std::istringstream text(given);
    if (!(text >> value) || text.peek() != EOF) fault(name + " cannot be '" + given + "'");
}

template <class Entry>
void append_bounded(std::deque<Entry>& list, const Entry& entry) {
    if (list.size() == list_limit) list.pop_front();
    list.push_back(entry);
}

Duration from_seconds(double seconds) {
    return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace

State::State() {
    read_setting("GPU_DOUBLE_SEED", settings.seed);
    read_setting("GPU_DOUBLE_DELAY_SCALE", settings.delay_scale);
    read_setting("GPU_DOUBLE_DEVICES", settings.devices);
    read_setting("GPU_DOUBLE_NCCL_VERSION", settings.nccl_version);
    read_setting("GPU_DOUBLE_RUNTIME_VERSION", settings.runtime_version);
    read_setting("GPU_DOUBLE_DRIVER_VERSION", settings.driver_version);
    read_setting("GPU_DOUBLE_MEMORY_LIMIT", settings.memory_limit);
    read_setting("GPU_DOUBLE_COPY_BANDWIDTH", settings.copy_bandwidth);
    read_setting("GPU_DOUBLE_KERNEL_BANDWIDTH", settings.kernel_bandwidth);
    read_setting("GPU_DOUBLE_CONNECTS_LAZILY", settings.connects_lazily);
    read_setting("GPU_DOUBLE_SHARES_QUEUES", settings.shares_queues);
    read_setting("GPU_DOUBLE_COMMUNICATOR_BYTES", settings.communicator_bytes);
    read_setting("GPU_DOUBLE_STALLED", settings.stalled);
    read_setting("GPU_DOUBLE_TOLERATE_DISAGREEMENT", settings.tolerate_disagreement);
    read_setting("GPU_DOUBLE_BREAKDOWN", settings.breakdown);
    read_setting("GPU_DOUBLE_HOLLOW", settings.hollow);
    random.seed(settings.seed);
    hollow = settings.hollow;
}

Lock enter(const char* function) {
    current_function = function;
    if (in_host_function) fault("a host function may not call CUDA or NCCL");
    Lock lock(state().mutex);
    if (state().settings.stalled == 0) return lock;
    for (const auto& [name, kind] : stallable_functions) {
        if (std::string_view(function).starts_with(name)) stall(lock, kind);
    }
    return lock;
}

void stall(Lock& lock, Stall kind) {
    ++state().counters.stalled_calls;
    state().changed.wait(lock, [&] { return (state().settings.stalled & kind) == 0; });
    --state().counters.stalled_calls;
}

void fault(const std::string& rule) {
    the<std::mutex>().lock();  // Only the first thread to fail reports.
    std::string line = "gpu double: " + rule;
    if (current_function != nullptr) line += std::string(" (in ") + current_function + ")";
    line += '\n';
    [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());
    _exit(fault_status);
}

void note_blocking_call(std::string_view kind) { append_bounded(state().blocking_calls, {kind, gettid()}); }

void note_activity(const Activity& activity) { append_bounded(state().timeline, activity); }

Duration draw_delay(std::mt19937_64& random) {
    const auto lot = random() % 32;
    const double longest = lot == 0 ? 1e-3 : lot < 12 ? 80e-6 : 0;
    return from_seconds(longest * state().settings.delay_scale * std::uniform_real_distribution<>()(random));
}

Duration time_to_move(std::size_t bytes, double bandwidth) {
    return from_seconds(bandwidth > 0 ? static_cast<double>(bytes) / bandwidth : 0);
}

std::thread start_thread(std::function<void()> body) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread thread([body = std::move(body)] {
        pthread_setname_np(pthread_self(), "gpu double");
        body();
    });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread;
}

}  // namespace tutti::gpu_double
