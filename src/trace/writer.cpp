#include "trace/writer.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "base/deadline.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/thread_pool.hpp"

namespace tutti::detail {

struct TraceWriter::State {
    /// It is called under the mutex, and unlocks that while it uses the file.
    using Job = std::function<void(std::unique_lock<std::mutex>&)>;

    void push(Job job) {
        const std::scoped_lock hold(mutex);
        jobs.push_back(std::move(job));
        changed.notify_all();
    }

    void run() noexcept {
        std::unique_lock hold(mutex);
        while (true) {
            changed.wait(hold, [&] { return !jobs.empty() || is_closing; });
            if (jobs.empty()) break;
            const Job job = std::move(jobs.front());
            jobs.pop_front();
            // Somebody waits for the job's answer. Repeating a job does no harm.
            while (!if_memory_allows([&] { job(hold); })) {
                if (changed.wait_for(hold, std::chrono::milliseconds(10), [&] { return is_closing; })) break;
            }
        }
        hold.unlock();
        file.reset();
        hold.lock();
        has_ended = true;
        changed.notify_all();
    }

    /// An exception ends the trace.
    void use_file(std::unique_lock<std::mutex>& hold, const auto& use) {
        hold.unlock();
        try {
            use();
        } catch (const std::exception& cause) {
            file.reset();
            hold.lock();
            const auto* const own = dynamic_cast<const Error*>(&cause);
            error = own != nullptr ? *own : Error(Errc::system, cause.what());
            return;
        }
        hold.lock();
    }

    void write(std::unique_lock<std::mutex>& hold, const TraceBatch& batch, const std::function<void(bool)>& handler) {
        bool has_earlier = true;
        if (file) use_file(hold, [&] { has_earlier = file->append(batch); });
        if (error && !std::exchange(has_warned, true))
            log_warning(std::string("the trace ends here: ") + error->what());
        if (!is_abandoned) handler(has_earlier);
    }

    // The thread's alone.
    std::unique_ptr<TraceFile> file;
    bool has_warned = false;

    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Job> jobs;
    std::optional<Error> error;
    bool is_closing = false;
    bool is_abandoned = false;
    bool has_ended = false;
};

TraceWriter::TraceWriter(std::function<std::unique_ptr<TraceFile>()> open) : state_(std::make_shared<State>()) {
    state_->push([&state = *state_, open = std::move(open)](std::unique_lock<std::mutex>& hold) {
        bool has_memory = true;
        state.use_file(hold, [&] { has_memory = if_memory_allows([&] { state.file = open(); }); });
        if (!has_memory) throw std::bad_alloc();  // to be repeated, since another rank would get the error
    });
    call_in_pool("tutti-trace-io", [state = state_, identity = LogScope::current()] {
        const LogScope scope(identity);
        state->run();
    });
}

TraceWriter::~TraceWriter() {
    const std::scoped_lock hold(state_->mutex);
    state_->jobs.clear();
    state_->is_closing = state_->is_abandoned = true;
    state_->changed.notify_all();
}

void TraceWriter::when_open(std::function<void(const std::string&, const Error*)> handler) {
    state_->push([&state = *state_, handler = std::move(handler)](std::unique_lock<std::mutex>& /*hold*/) {
        handler(state.file ? state.file->path() : "", state.error ? &*state.error : nullptr);
    });
}

bool TraceWriter::has_failed() const {
    const std::scoped_lock hold(state_->mutex);
    return state_->error.has_value();
}

void TraceWriter::append(TraceBatch batch, std::function<void(bool)> on_written) {
    state_->push([&state = *state_, batch = std::move(batch), handler = std::move(on_written)](
                     std::unique_lock<std::mutex>& hold) { state.write(hold, batch, handler); });
}

void TraceWriter::finish() {
    std::unique_lock hold(state_->mutex);
    state_->is_closing = true;
    state_->changed.notify_all();
    state_->changed.wait_until(hold, Deadline(std::chrono::seconds(1)).end(), [&] { return state_->has_ended; });
}

}  // namespace tutti::detail
