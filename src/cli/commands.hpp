// The commands of the `tutti` program. Each takes the words after its name, and returns the exit status.
#pragma once

#include <span>
#include <stdexcept>
#include <string>

namespace tutti::detail {

/// The command line is unusable. The message is completed by a pointer to the command's help.
class UsageError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

[[noreturn]] inline void refuse(const std::string& problem) { throw UsageError(problem); }

/// Ends a command that was given `--help`. The program prints the text.
class HelpRequest : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Ends a command that was given `--version`. The program prints it.
struct VersionRequest : std::exception {};

using Words = std::span<const std::string>;

/// The exit status for a command line or a setting that cannot be used.
inline constexpr int usage_status = 2;

int run_command(Words words);
int agent_command(Words words);
int bench_command(Words words);
int doctor_command(Words words);
int trace_command(Words words);

}  // namespace tutti::detail
