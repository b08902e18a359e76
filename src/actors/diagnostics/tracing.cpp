#include "actors/diagnostics/tracing.hpp"

#include <pthread.h>
#include <sys/utsname.h>

#include <utility>

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/signal_block.hpp"

namespace tutti::detail {

namespace {

constexpr std::chrono::milliseconds delivery_period{10};  // what a crash loses
constexpr TraceTime query_period = 1'000'000'000;
constexpr std::size_t full_batch = 512 << 10;  // a heartbeat behind it does not wait long

}  // namespace

Tracing::Tracing(int rank, TraceSession session, CoordinatorClient& coordinator, const std::string& path)
    : rank_{rank, session.run}, session_(std::move(session)), coordinator_(coordinator), batch_{rank_.pid()} {
    if (!coordinator.exists()) open_own_file(path);
    utsname host{};
    ::uname(&host);
    recorder_ = std::make_shared<Recorder>(rank_, host.nodename, session_.offset.value() - session_.trace.origin);
    coordinator_.tell_standby(session_);
    const SignalBlock block;
    thread_ = std::thread([this, identity = LogScope::current()] {
        const LogScope scope(identity);
        pthread_setname_np(pthread_self(), "tutti-trace");
        try {
            coordinator_.watch_trace([this](const Message& message) { on_message(message); });
            deliver_until_closed();
        } catch (const std::exception& error) {
            if_memory_allows([&] { log_warning(std::string("its trace ends here: ") + error.what()); });
        }
        coordinator_.watch_trace({});
        is_delivered_ = true;
    });
}

/// The file is opened on this thread, so that the constructor can throw.
void Tracing::open_own_file(const std::string& path) {
    const auto file = std::make_shared<std::unique_ptr<TraceFile>>(std::make_unique<TraceFile>(path));
    writer_.emplace([file] { return std::move(*file); });
    session_.trace.origin = trace_now();
}

Tracing::~Tracing() {
    enter(Stage::stopping);
    thread_.join();
    if (writer_) writer_->finish();
}

void Tracing::close() {
    if_memory_allows([&] { recorder_->close(); });
    enter(Stage::closing);
}

void Tracing::enter(Stage stage) {
    const std::scoped_lock hold(mutex_);
    news_.stage = stage;
    changed_.notify_one();
}

void Tracing::on_message(const Message& message) {
    const std::scoped_lock hold(mutex_);
    if (const auto* ack = std::get_if<TraceAck>(&message)) {
        if (!news_.ack || ack->number > news_.ack->number) news_.ack = *ack;
        changed_.notify_one();
    } else if (const auto* answer = std::get_if<TraceAnswer>(&message); answer != nullptr && answer->knows_time) {
        news_.reading = {answer->asked, answer->time, trace_now()};
    }
}

void Tracing::deliver_until_closed() {
    for (News news; news.stage != Stage::stopping;) {
        const bool is_behind = batch_.events.size() >= full_batch || news.stage == Stage::closing;
        take_news(news);
        note_time();
        // Going on at once after each acknowledgement would make a stream of tiny batches.
        if (batch_.events.empty() && (is_behind || !news.ack) && !take_batch() && news.stage == Stage::closing) return;
        send_batch();

        std::unique_lock hold(mutex_);
        changed_.wait_for(hold, delivery_period, [&] { return news_.stage != news.stage || news_.ack; });
        news = std::exchange(news_, {news_.stage});
    }
}

void Tracing::take_news(const News& news) {
    if (news.ack && news.ack->number == batch_.number && !batch_.events.empty()) {
        batch_.events.clear();
        if (news.ack->lacks_earlier) recorder_->repeat_names();
    }
    if (!news.reading) return;
    session_.offset.follow(*news.reading);
    recorder_->set_offset(session_.offset.value() - session_.trace.origin);
    coordinator_.tell_standby(session_);
}

void Tracing::note_time() {
    const TraceTime now = trace_now();
    if (now < next_query_) return;
    next_query_ = now + query_period;
    recorder_->note_alive();
    if (coordinator_.is_drained()) coordinator_.send(TraceQuery{now, rank_.rank});
}

/// Returns false if there are no events.
bool Tracing::take_batch() {
    while (batch_.events.size() < full_batch) {
        const std::string events = recorder_->take();
        if (events.empty()) break;
        batch_.events += events;
    }
    if (batch_.events.empty()) return false;
    ++batch_.number;
    sent_at_.reset();
    return true;
}

/// A link that has closed since the batch was sent may have been the one that carried it.
void Tracing::send_batch() {
    const std::uint64_t closed_links = coordinator_.closed_links();
    if (!coordinator_.is_drained() || batch_.events.empty() || sent_at_ == closed_links) return;
    sent_at_ = closed_links;
    if (!writer_) return coordinator_.send(TraceEvents{session_.trace, batch_});
    writer_->append(batch_, [this, number = batch_.number](bool /*has_earlier*/) { on_message(TraceAck{number}); });
}

}  // namespace tutti::detail
