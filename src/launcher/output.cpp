#include "launcher/output.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

#include <array>
#include <list>
#include <optional>
#include <set>
#include <system_error>
#include <vector>

#include "base/file_io.hpp"
#include "base/text.hpp"
#include "launcher/spawn.hpp"

namespace tutti::detail {

namespace {

namespace asio = boost::asio;

constexpr std::size_t read_size = 64 << 10;
constexpr std::size_t queue_limit = 256 << 10;
constexpr std::size_t line_limit = 1 << 20;
constexpr std::size_t largest_pipe = 1 << 20;
constexpr std::chrono::milliseconds unfinished_line_delay{100};

/// One of the launcher's own streams. A thread writes to it, because making it non-blocking would do the same to the
/// shell's, and does nothing for a file.
class Sink {
public:
    Sink(asio::io_context& loop, int stream) : loop_(loop), stream_(stream) {}

    /// Queues `text`, with `tag` before each line. A line that another author left open is ended first.
    void write(const void* author, std::string_view tag, std::string_view text) {
        if (text.empty() || error_ != 0) return;
        if (ended_early_.erase(author) > 0 && (text.starts_with('\n') || text.starts_with("\r\n")))
            text.remove_prefix(text.find('\n') + 1);
        if (text.empty()) return;
        if (has_line_of_other(author)) {
            queue_ += '\n';
            ended_early_.insert(std::exchange(open_line_, nullptr));
        }
        while (!text.empty()) {
            const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
            if (open_line_ == nullptr) queue_ += tag;
            queue_part_of_line(tag, line);
            open_line_ = line.ends_with('\n') ? nullptr : author;
            text.remove_prefix(line.size());
        }
        start_writing();
    }

    bool has_line_of_other(const void* author) const { return open_line_ != nullptr && open_line_ != author; }

    bool full() const { return queue_.size() >= queue_limit; }
    bool busy() const { return busy_; }
    int error() const { return error_; }

    /// Calls `waiter` when the write under way has ended.
    void after_write(std::function<void()> waiter) { waiters_.push_back(std::move(waiter)); }

private:
    /// What follows a carriage return is drawn over the tag, and so gets the tag again.
    void queue_part_of_line(std::string_view tag, std::string_view text) {
        if (open_line_ == nullptr) has_returned_ = false;
        while (!text.empty()) {
            const std::string_view piece = text.substr(0, std::min(text.find('\r'), text.size() - 1) + 1);
            if (has_returned_ && piece != "\r" && piece != "\n") queue_ += tag;
            queue_ += piece;
            has_returned_ = piece.ends_with('\r');
            text.remove_prefix(piece.size());
        }
    }

    void start_writing() {
        if (busy_ || queue_.empty()) return;
        busy_ = true;
        if (!writer_) writer_.emplace(1);
        batch_.clear();
        std::swap(batch_, queue_);
        asio::post(*writer_,
                   [this] { asio::post(loop_, [this, error = write_all(stream_, batch_)] { written(error); }); });
    }

    void written(int error) {
        busy_ = false;
        error_ = error;
        if (error != 0) queue_.clear();
        start_writing();
        for (const auto& waiter : std::exchange(waiters_, {})) waiter();
    }

    asio::io_context& loop_;
    int stream_;
    std::string queue_;
    std::string batch_;                  // the thread's while busy
    const void* open_line_ = nullptr;    // its author
    bool has_returned_ = false;          // the open line ends with a carriage return
    std::set<const void*> ended_early_;  // authors whose next newline has been written for them
    bool busy_ = false;
    int error_ = 0;
    std::vector<std::function<void()>> waiters_;
    std::optional<asio::thread_pool> writer_;
};

/// One stream of one rank. An unfinished line waits for its end, unless it is a prompt or a progress bar, which is a
/// line with a carriage return. Those are passed on as far as they go, after a short delay.
class Source {
public:
    Source(asio::io_context& loop, Descriptor reader, Sink& sink, std::string tag, bool is_for_terminal,
           bool may_prompt)
        : reader_(loop, reader.release()),
          sink_(sink),
          tag_(std::move(tag)),
          is_for_terminal_(is_for_terminal),
          shows_prompts_(may_prompt && is_for_terminal),
          timer_(loop) {
        reader_.non_blocking(true);
        listen();
    }

    void drain() {
        // The bound is for a writer outside the job, to which a rank has passed its stream.
        std::size_t total = 0;
        while (reader_.is_open() && total < largest_pipe) {
            const std::size_t count = read();
            if (count == 0) break;
            total += count;
        }
        close();
    }

private:
    void listen() {
        reader_.async_wait(asio::posix::descriptor_base::wait_read, [this](auto /*error*/) { pump(); });
    }

    void pump() {
        if (!reader_.is_open()) return;
        if (sink_.error() != 0) {
            close();
        } else if (sink_.full()) {
            sink_.after_write([this] { listen(); });
        } else {
            read();
            if (reader_.is_open()) listen();
        }
    }

    std::size_t read() {
        std::array<char, read_size> buffer;
        boost::system::error_code error;
        const std::size_t count = reader_.read_some(asio::buffer(buffer), error);
        take({buffer.data(), count});
        if (error && error != asio::error::would_block && error != asio::error::interrupted) close();
        return count;
    }

    void take(std::string_view text) {
        if (const std::size_t last = text.rfind('\n'); last != std::string_view::npos) {
            unfinished_ += text.substr(0, last + 1);
            pass_on_unfinished();
            text.remove_prefix(last + 1);
            is_bar_ = false;
        }
        unfinished_ += text;
        is_bar_ |= text.find('\r') != std::string_view::npos;
        if (unfinished_.size() > line_limit) pass_on_unfinished();
        if ((is_bar_ || shows_prompts_) && !unfinished_.empty() && !is_due_) pass_on_soon();
    }

    void pass_on_soon() {
        is_due_ = true;
        timer_.expires_after(unfinished_line_delay);
        timer_.async_wait([this](auto cancelled) {
            if (cancelled || !is_due_) return;
            // On a terminal, bars that took turns would scroll all else away.
            if (is_for_terminal_ && !shows_prompts_ && sink_.has_line_of_other(this)) return pass_on_soon();
            pass_on_unfinished();
        });
    }

    void pass_on_unfinished() {
        sink_.write(this, tag_, unfinished_);
        unfinished_.clear();
        is_due_ = false;
    }

    void close() {
        pass_on_unfinished();
        reader_.close();
    }

    asio::posix::stream_descriptor reader_;
    Sink& sink_;
    std::string tag_;
    bool is_for_terminal_;
    bool shows_prompts_;
    asio::steady_timer timer_;
    std::string unfinished_;
    bool is_bar_ = false;
    bool is_due_ = false;  // the timer runs for what is unfinished
};

/// A pseudo-terminal like the user's, so that a rank's C library writes each line at once. A pipe if none is free.
Pipe make_terminal(const OutputOptions& output_options) {
    constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    Descriptor reader(::posix_openpt(flags));
    if (!reader || ::unlockpt(reader.get()) != 0) return make_pipe();
    Descriptor writer(::ioctl(reader.get(), TIOCGPTPEER, flags));
    termios settings{};
    if (!writer || ::tcgetattr(writer.get(), &settings) != 0) return make_pipe();
    settings.c_oflag &= ~OPOST;  // the real terminal adds the carriage returns
    ::tcsetattr(writer.get(), TCSANOW, &settings);
    const winsize size{.ws_row = output_options.rows, .ws_col = output_options.columns, .ws_xpixel = 0, .ws_ypixel = 0};
    ::ioctl(writer.get(), TIOCSWINSZ, &size);
    return {std::move(reader), std::move(writer)};
}

bool same_file(int one, int other) {
    struct stat first{};
    struct stat second{};
    return ::fstat(one, &first) == 0 && ::fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

}  // namespace

OutputOptions own_output_options(bool wants_tags) {
    winsize size{};
    ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return {wants_tags, ::isatty(STDOUT_FILENO) != 0, ::isatty(STDERR_FILENO) != 0, size.ws_row, size.ws_col};
}

struct OutputRelay::State {
    State(asio::io_context& context, const OutputOptions& readers)
        : loop(context), output_options(readers), out(loop, STDOUT_FILENO), separate_error(loop, STDERR_FILENO) {}

    Streams connect(Pipe for_out, const std::string& tag, bool may_prompt) {
        Pipe for_error = make_pipe();
        sources.emplace_back(loop, std::move(for_out.reader), out, tag, output_options.out_is_terminal, may_prompt);
        sources.emplace_back(loop, std::move(for_error.reader), error, tag, output_options.error_is_terminal,
                             may_prompt);
        return {std::move(for_out.writer), std::move(for_error.writer)};
    }

    asio::io_context& loop;
    OutputOptions output_options;
    Sink out;
    Sink separate_error;
    // Two threads that wrote to one file would cut each other's lines.
    Sink& error = same_file(STDOUT_FILENO, STDERR_FILENO) ? out : separate_error;
    std::list<Source> sources;
};

OutputRelay::OutputRelay(asio::io_context& loop, const OutputOptions& output_options)
    : state_(std::make_unique<State>(loop, output_options)) {}

OutputRelay::~OutputRelay() = default;

OutputRelay::Streams OutputRelay::open(int rank) {
    const OutputOptions& output_options = state_->output_options;
    return state_->connect(output_options.out_is_terminal ? make_terminal(output_options) : make_pipe(),
                           output_options.wants_tags ? fmt::format("[{}] ", rank) : "", rank == 0);
}

OutputRelay::Streams OutputRelay::open_for_host(bool has_rank_0) {
    return state_->connect(make_pipe(), "", has_rank_0);
}

void OutputRelay::drain() {
    for (Source& source : state_->sources) source.drain();
}

void OutputRelay::say(std::string_view message) { state_->error.write(this, "tutti: ", fmt::format("{}\n", message)); }

void OutputRelay::flush(std::function<void()> done) {
    for (Sink* sink : {&state_->out, &state_->error}) {
        if (sink->busy()) return sink->after_write([this, done = std::move(done)] { flush(done); });
    }
    done();
}

bool OutputRelay::reader_left() const { return state_->out.error() == EPIPE || state_->error.error() == EPIPE; }

std::string OutputRelay::failure() const {
    for (const int error : {state_->out.error(), state_->error.error()}) {
        if (error != 0 && error != EPIPE) {
            return fmt::format("cannot write the ranks' output: {}", std::generic_category().message(error));
        }
    }
    return {};
}

}  // namespace tutti::detail
