// What a contestant is asked to time. Its arguments are NAME=VALUE pairs, which contestants.py writes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace comparison {

[[noreturn]] inline void fail(const std::string& message) {
    std::fprintf(stderr, "%s\n", message.c_str());
    std::exit(1);
}

class Arguments {
public:
    Arguments(int count, char** arguments) : pairs_(arguments + 1, arguments + count) {}

    std::string text(const std::string& name) const {
        for (const std::string& pair : pairs_) {
            if (pair.starts_with(name + '=')) return pair.substr(name.size() + 1);
        }
        fail("the argument " + name + "=VALUE is missing");
    }

    std::size_t number(const std::string& name) const { return std::stoull(text(name)); }

    std::vector<std::size_t> numbers(const std::string& name) const {
        std::vector<std::size_t> values;
        std::istringstream list(text(name));
        for (std::string item; std::getline(list, item, ',');) values.push_back(std::stoull(item));
        return values;
    }

private:
    std::vector<std::string> pairs_;
};

/// The collectives, and from `pingpong` on the patterns of patterns.hpp.
enum class Operation {
    allreduce,
    broadcast,
    allgather,
    alltoall,
    reduce_scatter,
    pingpong,
    tags,
    exchange,
    stream,
    ragged,
    late,
    overlap
};

inline Operation operation_named(const std::string& name) {
    constexpr auto names =
        std::to_array<std::string_view>({"allreduce", "broadcast", "allgather", "alltoall", "reduce_scatter",
                                         "pingpong", "tags", "exchange", "stream", "ragged", "late", "overlap"});
    const auto* const found = std::ranges::find(names, name);
    if (found == names.end()) fail("there is no operation " + name);
    return static_cast<Operation>(found - names.begin());
}

struct Settings {
    explicit Settings(const Arguments& arguments)
        : operation(operation_named(arguments.text("operation"))),
          type(arguments.text("type")),
          sizes(arguments.numbers("sizes")),
          in_place(arguments.number("in_place") != 0),
          fresh(arguments.number("fresh") != 0),
          batches(arguments.number("batches")),
          batch_bytes(arguments.number("batch_bytes")),
          most_calls(arguments.number("most_calls")) {}

    /// Whether there are no batches, but `most_calls` calls that each note their time in the trial.
    bool times_single_calls() const { return operation == Operation::late || operation == Operation::overlap; }

    Operation operation;
    std::string type;
    std::vector<std::size_t> sizes;  ///< In bytes, of the larger buffer. Each has an element for every block.
    bool in_place;
    bool fresh;               ///< Whether the buffers are touched before each call, within the time.
    std::size_t batches;      ///< Timed ones, after one that warms up.
    std::size_t batch_bytes;  ///< A batch has the calls that move so much, or two if that is more,
    std::size_t most_calls;   ///< but never more than so many.
};

}  // namespace comparison
