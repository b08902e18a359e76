#include "trace/file.hpp"

#include <tutti/error.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "base/log.hpp"
#include "base/text.hpp"
#include "trace/format.hpp"

namespace tutti::detail {

namespace {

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

}  // namespace

TraceFile::TraceFile(std::string path, std::int64_t limit) : path_(std::move(path)), limit_(limit) {
    const std::filesystem::path asked = path_;
    std::filesystem::path tried = asked;
    for (int number = 2; !open_unless_in_use(tried); ++number)
        tried.replace_filename(fmt::format("{}.{}{}", asked.stem().native(), number, asked.extension().native()));
    if (tried != asked)
        log_warning(
            fmt::format("another job is writing {}, so this job's trace is {}", quote(path_), quote(opened_path_)));
}

bool TraceFile::open_unless_in_use(std::string path) {
    opened_path_ = std::move(path);
    require_replaceable(opened_path_);
    const std::string action = "write the trace " + quote(opened_path_);
    // Opening a named pipe would wait for its reader.
    file_ =
        Descriptor(checked(::open(opened_path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666), action));
    std::error_code unused;
    if (std::filesystem::is_regular_file(opened_path_, unused) && ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 &&
        errno == EWOULDBLOCK)
        return false;
    const bool has_earlier_trace = ::lseek(file_.get(), 0, SEEK_END) > 0;
    if (!has_earlier_trace && !write_opening()) throw_errno(action);
    return true;
}

void TraceFile::append(std::string_view events) {
    if (!file_ || events.empty()) return;
    if (size_ == 0 && (::ftruncate(file_.get(), 0) != 0 || !write_opening())) {
        log_warning(
            fmt::format("cannot write the trace {}: {}", quote(opened_path_), std::system_category().message(errno)));
        file_ = {};
        return;
    }
    const bool fits = size_ + std::ssize(events) <= limit_;
    if (fits && write(events)) return;
    const std::string reason =
        fits ? std::system_category().message(errno) : fmt::format("it has reached its limit of {} MiB", limit_ >> 20);
    log_warning(fmt::format("the trace {} ends here: {}", quote(opened_path_), reason));
    for (const std::string& last : {fmt::format(",\n"
                                                R"({{"ph":"M","pid":0,"name":"{}"}})",
                                                trace_notice::full),
                                    {}}) {
        if (::ftruncate(file_.get(), size_) == 0 && write(last)) break;
    }
    file_ = {};
}

bool TraceFile::write_opening() {
    return write(opening_of_trace() + fmt::format(R"(,"args":{{"format":{}}}}})", trace_format));
}

/// Writes over the closing bracket, and closes anew.
bool TraceFile::write(std::string_view text) {
    const std::string closed = std::string(text) + "\n]\n";
    for (std::int64_t done = 0; done < std::ssize(closed);) {
        const ssize_t count = ::pwrite(file_.get(), closed.data() + done, closed.size() - done, size_ + done);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) done += count;
    }
    size_ += std::ssize(text);
    return true;
}

}  // namespace tutti::detail
