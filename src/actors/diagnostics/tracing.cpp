#include "actors/diagnostics/tracing.hpp"

#include <pthread.h>
#include <sys/utsname.h>

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/signal_block.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::milliseconds delivery_period{10};  // what a crash loses
constexpr std::chrono::milliseconds backlog_period{1};
constexpr TraceTime query_period = 1'000'000'000;

}  // namespace

Tracing::Tracing(int rank, const TraceSession& session, CoordinatorClient& coordinator, const std::string& path)
    : rank_(rank), session_(session), coordinator_(coordinator) {
    if (!coordinator.exists()) {
        file_.emplace(path);
        session_.origin = trace_now();
    }
    utsname host{};
    ::uname(&host);
    recorder_ = std::make_shared<Recorder>(TracedRank{rank, session_.run}, host.nodename,
                                           session_.offset.value() - session_.origin);
    const SignalBlock block;
    thread_ = std::thread([this, identity = LogScope::current()] {
        const LogScope scope(identity);
        pthread_setname_np(pthread_self(), "tutti-trace");
        try {
            deliver_until_closed();
        } catch (const std::bad_alloc&) {
            log_warning("its trace ends here, for lack of memory");
        } catch (const std::exception& error) {
            if_memory_allows([&] { log_warning(std::string("its trace ends here: ") + error.what()); });
        }
        is_delivered_ = true;
    });
}

Tracing::~Tracing() {
    enter(Stage::stopping);
    thread_.join();
}

void Tracing::on_answer(const TraceAnswer& answer) {
    session_.offset.follow({answer.asked, answer.time, trace_now()});
    recorder_->set_offset(session_.offset.value() - session_.origin);
}

void Tracing::close() {
    if_memory_allows([&] { recorder_->close(); });
    enter(Stage::closing);
}

void Tracing::enter(Stage stage) {
    const std::scoped_lock hold(mutex_);
    stage_ = stage;
    changed_.notify_one();
}

void Tracing::deliver_until_closed() {
    for (Stage stage = Stage::recording; stage != Stage::stopping;) {
        const bool has_sent_all = deliver();
        if (has_sent_all && stage == Stage::closing) return;
        std::unique_lock hold(mutex_);
        changed_.wait_for(hold, has_sent_all ? delivery_period : backlog_period, [&] { return stage_ != stage; });
        stage = stage_;
    }
}

/// Sends only into an empty queue, so that the recorder's capacity bounds the memory, and a heartbeat never waits long.
/// Returns false if the coordinator is behind.
bool Tracing::deliver() {
    if (!coordinator_.is_drained()) return false;
    if (const TraceTime now = trace_now(); now >= next_query_) {
        coordinator_.send(TraceQuery{now, rank_});
        recorder_->note_alive();
        next_query_ = now + query_period;
    }
    for (std::string events = recorder_->take(); !events.empty(); events = recorder_->take()) {
        if (file_) {
            file_->append(events);
        } else {
            coordinator_.send(TraceEvents{std::move(events)});
            if (!coordinator_.is_drained()) return false;
        }
    }
    return true;
}

}  // namespace tutti::detail
