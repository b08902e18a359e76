#include "actors/runtime/process_list.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "actors/runtime/callback.hpp"
#include "actors/runtime/process.hpp"

namespace tutti::detail {

namespace {

constinit std::atomic<bool> some_process_traces = false;

struct ProcessList {
    struct Entry {
        Process* process;
        std::thread::id maker;
    };

    /// It is never destroyed, since a static `Runtime` may outlive any other static.
    static ProcessList& instance() {
        static ProcessList& list = *new ProcessList;
        return list;
    }

    ProcessList() {
        ::pthread_atfork([] { instance().mutex.lock(); }, [] { instance().mutex.unlock(); },
                         [] { instance().after_fork_in_child(); });
    }

    void after_fork_in_child() noexcept {
        for (const Entry& entry : entries) entry.process->on_fork_in_child();
        entries.clear();
        is_child_of_rank |= listings > 0;
        mutex.unlock();
    }

    /// Records outside any rank's scope name a rank only if they can mean no other.
    void on_changed() noexcept {
        some_process_traces =
            std::ranges::any_of(entries, [](const Entry& entry) { return entry.process->recorder(); });
        if (entries.empty()) return;
        LogIdentity shared = entries.front().process->scheduler().log_identity();
        for (const Entry& entry : entries) {
            const LogIdentity own = entry.process->scheduler().log_identity();
            shared = {own.rank == shared.rank ? own.rank : -1, std::min(own.least, shared.least)};
        }
        set_default_log_identity(shared);
    }

    std::shared_ptr<Process> choose(const Scheduler* preferred, bool must_trace) {
        const Scheduler* const running =
            Loop::running() != nullptr ? &Loop::running()->scheduler() : Callback::running_for();
        const auto merit = [&](const Entry& entry) {
            const Scheduler* const scheduler = &entry.process->scheduler();
            return std::tuple(!must_trace || entry.process->recorder(), scheduler == preferred, scheduler == running,
                              entry.maker == std::this_thread::get_id());
        };
        const std::scoped_lock hold(mutex);
        const auto best = std::ranges::max_element(entries, {}, merit);
        return best != entries.end() && std::get<0>(merit(*best)) ? best->process->shared_from_this() : nullptr;
    }

    std::mutex mutex;
    std::vector<Entry> entries;
    int listings = 0;
    bool has_launchers_rank = false;
    bool is_child_of_rank = false;
};

}  // namespace

ProcessListing::ProcessListing(bool is_launchers_rank) : is_launchers_rank_(is_launchers_rank) {
    ProcessList& list = ProcessList::instance();
    const std::scoped_lock hold(list.mutex);
    if (list.is_child_of_rank) {
        throw Error(Errc::invalid_argument,
                    "this process is the forked child of one that had a Runtime already, and lacks the threads that it "
                    "would need to join a job: fork before the first Runtime is made, or call exec");
    }
    if (is_launchers_rank && std::exchange(list.has_launchers_rank, true)) {
        throw Error(Errc::invalid_argument,
                    "this process has a Runtime already in the job of its launcher: to join another job, give the "
                    "Config a rank, a size, and a coordinator or a store");
    }
    if (list.listings++ == 0) set_default_log_identity(LogScope::current());
}

ProcessListing::~ProcessListing() {
    ProcessList& list = ProcessList::instance();
    const std::scoped_lock hold(list.mutex);
    std::erase_if(list.entries, [&](const ProcessList::Entry& entry) { return entry.process == process_; });
    list.on_changed();
    if (is_launchers_rank_) list.has_launchers_rank = false;
    --list.listings;
}

void ProcessListing::publish(Process& process) {
    ProcessList& list = ProcessList::instance();
    const std::scoped_lock hold(list.mutex);
    process_ = &process;
    list.entries.push_back({&process, std::this_thread::get_id()});
    list.on_changed();
}

std::shared_ptr<Process> current_process(const Scheduler* preferred) {
    return ProcessList::instance().choose(preferred, false);
}

std::shared_ptr<Process> current_tracing_process() {
    return some_process_traces.load(std::memory_order_relaxed) ? ProcessList::instance().choose(nullptr, true)
                                                               : nullptr;
}

std::vector<std::shared_ptr<Process>> all_processes() {
    ProcessList& list = ProcessList::instance();
    const std::scoped_lock hold(list.mutex);
    std::vector<std::shared_ptr<Process>> processes;
    for (const ProcessList::Entry& entry : list.entries) processes.push_back(entry.process->shared_from_this());
    return processes;
}

}  // namespace tutti::detail
