#include "trace/file.hpp"

#include <tutti/error.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <thread>

#include "base/closed_on_fork.hpp"
#include "base/deadline.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "trace/details.hpp"
#include "trace/format.hpp"

namespace tutti::detail {

namespace {

constexpr std::string_view closing_of_trace = "\n]\n";
constexpr std::chrono::seconds handover_limit{3};
constexpr std::chrono::milliseconds handover_poll_period{2};

std::string opening_of_trace() {
    return fmt::format(
        "[\n"
        R"({{"ph":"M","pid":0,"name":"{}")",
        trace_notice::first);
}

/// After `tutti run --trace ./app data`, the program must still be there.
void require_replaceable(const std::string& path) {
    std::error_code unused;
    if (!std::filesystem::is_regular_file(path, unused) || std::filesystem::is_empty(path, unused)) return;
    std::string start(opening_of_trace().size(), '\0');
    std::ifstream(path).read(start.data(), std::ssize(start));
    if (start != opening_of_trace())
        throw Error(Errc::invalid_argument,
                    fmt::format("the trace would replace {}, which is not a trace", quote(path)));
}

/// "run.json", then "run.2.json", and so on.
std::string numbered_trace(std::filesystem::path path, int number) {
    if (number == 1) return path;
    return path.replace_filename(fmt::format("{}.{}{}", path.stem().native(), number, path.extension().native()));
}

std::string notice_of_full_trace() {
    return fmt::format(
        ",\n"
        R"({{"ph":"M","pid":0,"name":"{}"}})",
        trace_notice::full);
}

}  // namespace

TraceFile::TraceFile(const std::string& path, std::string token, std::int64_t limit)
    : token_(std::move(token)), limit_(limit) {
    int number = 1;
    while (!open_unless_in_use(numbered_trace(path, number))) ++number;
    if (number > 1)
        log_warning(fmt::format("another job is writing {}, so this job's trace is {}", quote(path), quote(path_)));
}

TraceFile::TraceFile(const TraceIdentity& trace, const std::string& own_path) : token_(trace.token) {
    if (open_to_continue(trace.file)) return;
    const std::string problem =
        fmt::format("the coordinator has changed, and the new one cannot continue {}", quote(trace.file));
    if (own_path.empty()) throw Error(Errc::invalid_argument, problem + "; set TUTTI_TRACE for all ranks");
    for (int number = 1;; ++number) {
        const std::string tried = numbered_trace(own_path, number);
        if (tried != trace.file && open_to_continue(tried)) break;  // an earlier successor has made it
        if (open(tried, O_WRONLY | O_CREAT | O_EXCL) && try_lock() && write(opening())) break;
        if (errno != EEXIST) throw_errno("write the trace " + quote(tried));
    }
    log_warning(fmt::format("{}, so the trace goes on in {} on this host", problem, quote(path_)));
}

bool TraceFile::open(std::string path, int flags) {
    close();
    path_ = std::move(path);
    // Opening a named pipe would wait for its reader.
    Descriptor opened(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666));
    if (opened) file_ = ClosedOnFork::instance().add([&] { return opened.release(); });
    return static_cast<bool>(file_);
}

void TraceFile::close() noexcept {
    if (file_) ClosedOnFork::instance().remove(file_.get());
    file_ = {};
}

bool TraceFile::try_lock() const {
    std::error_code unused;
    return !std::filesystem::is_regular_file(path_, unused) || ::flock(file_.get(), LOCK_EX | LOCK_NB) == 0 ||
           errno != EWOULDBLOCK;
}

bool TraceFile::open_unless_in_use(std::string path) {
    require_replaceable(path);
    const std::string action = "write the trace " + quote(path);
    if (!open(std::move(path), O_WRONLY | O_CREAT)) throw_errno(action);
    if (!try_lock()) return false;
    const bool has_earlier_trace = ::lseek(file_.get(), 0, SEEK_END) > 0;
    if (!has_earlier_trace && !write(opening())) throw_errno(action);
    return true;
}

bool TraceFile::open_to_continue(std::string path) {
    const std::string start = opening();
    const auto is_this_trace = [&] { return read_trace_at(file_.get(), 0, std::ssize(start)) == start; };
    std::error_code unused;
    if (!std::filesystem::is_regular_file(path, unused) || !open(std::move(path), O_RDWR)) return false;
    if (!is_this_trace()) return false;
    // A process that ends may close its connections before its files.
    for (const Deadline deadline(handover_limit); !try_lock(); std::this_thread::sleep_for(handover_poll_period)) {
        if (deadline.has_passed()) return false;
    }
    if (!is_this_trace()) return false;

    const std::int64_t size = checked(::lseek(file_.get(), 0, SEEK_END), "read the trace");
    const std::string full = notice_of_full_trace() + std::string(closing_of_trace);
    if (read_trace_at(file_.get(), std::max<std::int64_t>(size - std::ssize(full), 0), std::ssize(full)) == full) {
        close();
        return true;
    }
    // The last writer may have been killed within a batch.
    batches_ = BatchIndex(file_.get(), size);
    size_ = batches_.end().value_or(std::ssize(start));
    if (::ftruncate(file_.get(), size_) != 0 || !write({})) throw_errno("write the trace " + quote(path_));
    return true;
}

bool TraceFile::append(const TraceBatch& batch) {
    if (!file_) return true;
    const std::uint64_t last = batches_.last_of(batch.process);
    if (batch.number <= last) return true;
    batches_.add(batch);
    add(batch.events + BatchIndex::mark_of(batch));
    return batch.number == last + 1;
}

void TraceFile::add(std::string_view events) {
    if (size_ == 0 && (::ftruncate(file_.get(), 0) != 0 || !write(opening()))) {
        log_warning(fmt::format("cannot write the trace {}: {}", quote(path_), std::system_category().message(errno)));
        return close();
    }
    const bool fits = size_ + std::ssize(events) <= limit_;
    if (fits && write(events)) return;
    const std::string reason =
        fits ? std::system_category().message(errno) : fmt::format("it has reached its limit of {} MiB", limit_ >> 20);
    log_warning(fmt::format("the trace {} ends here: {}", quote(path_), reason));
    for (const std::string& last : {notice_of_full_trace(), {}}) {
        if (::ftruncate(file_.get(), size_) == 0 && write(last)) break;
    }
    close();
}

std::string TraceFile::opening() const {
    const Details details = Details().add("format", trace_format).add("token", token_);
    return fmt::format(R"({},"args":{{{}}}}})", opening_of_trace(), details.json());
}

/// Writes over the closing bracket, and closes anew.
bool TraceFile::write(std::string_view text) {
    const std::string closed = std::string(text).append(closing_of_trace);
    for (std::int64_t done = 0; done < std::ssize(closed);) {
        const ssize_t count = ::pwrite(file_.get(), closed.data() + done, closed.size() - done, size_ + done);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) done += count;
    }
    size_ += std::ssize(text);
    return true;
}

}  // namespace tutti::detail
