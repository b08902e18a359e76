// Passes the ranks' output on to the launcher's stdout and stderr, in whole lines but for prompts and progress bars.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio's name
}

namespace tutti::detail {

/// Describes the user's stdout and stderr. On a host that ssh reaches, the relay does not write to those itself.
struct OutputOptions {
    bool wants_tags = false;
    bool out_is_terminal = false;
    bool error_is_terminal = false;
    unsigned short rows = 0;
    unsigned short columns = 0;
};

/// This process's stdout and stderr.
OutputOptions own_output_options(bool wants_tags);

/// It never blocks the loop, and its memory is bounded: a slow reader makes the ranks wait in their writes. When a
/// stream cannot be written any more, the ranks' ends of it break as if they had written to it themselves.
class OutputRelay {
public:
    struct Streams {
        Descriptor out;
        Descriptor error;
    };

    OutputRelay(boost::asio::io_context& loop, const OutputOptions& output_options);
    ~OutputRelay();

    /// What `rank` is to write to.
    Streams open(int rank);

    /// What another host's relay is to write to.
    Streams open_for_host(bool has_rank_0);

    /// Queues all that the ranks have written, and stops listening to them.
    void drain();

    /// Queues a line of the launcher's own for stderr.
    void say(std::string_view message);

    /// Calls `done` once nothing is queued any more.
    void flush(std::function<void()> done);

    /// Whether the reader of a stream has gone, as `head` does.
    bool reader_left() const;

    /// Why output was lost, for any reason but that one. Otherwise empty.
    std::string failure() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace tutti::detail
