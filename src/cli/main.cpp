#include <tutti/error.hpp>
#include <tutti/version.hpp>

#include <algorithm>
#include <array>
#include <vector>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"

namespace tutti::detail {

namespace {

struct Command {
    std::string_view name;
    std::string_view summary;
    int (*execute)(Words);
};

constexpr std::array commands{
    Command{"run", "Start a program as the ranks of a job", run_command},
    Command{"bench", "Time and check a collective; start it with `tutti run`", bench_command},
    Command{"doctor", "Examine hosts and links, and say what to mend", doctor_command},
    Command{"trace", "Sum up a trace of a job", trace_command},
    Command{"agent", "", agent_command},  // for `tutti run` to start over ssh, and so not in the help
};

void print_help() {
    fmt::print("Collective communication for C++20 programs.\nUsage: tutti COMMAND [OPTIONS]\n\nCommands:\n");
    for (const Command& command : commands) {
        if (!command.summary.empty()) fmt::print("  {:<12}{}\n", command.name, command.summary);
    }
    fmt::print(
        "\nOptions:\n"
        "  -h,--help   Print this help, or after a command, the command's\n"
        "  --version   Print the version\n"
        "\nExample:\n"
        "  tutti run -n 4 ./app\n");
}

int print_version() {
    fmt::print("tutti {}\n", version());
    return 0;
}

/// Each command has a parser of its own, so that no word meant for a rank can be taken for a command or an option here.
int dispatch(Words words) {
    if (words.empty()) throw Error(Errc::invalid_argument, "a command is needed; see `tutti --help`");
    const std::string& first = words.front();
    if (first == "-h" || first == "--help") {
        print_help();
        return 0;
    }
    if (first == "--version") return print_version();
    const auto command = std::ranges::find(commands, first, &Command::name);
    if (command == commands.end()) {
        throw Error(Errc::invalid_argument, fmt::format("there is no {} {}; see `tutti --help`",
                                                        first.starts_with('-') ? "option" : "command", quote(first)));
    }
    try {
        return command->execute(words.subspan(1));
    } catch (const HelpRequest& help) {
        fmt::print("{}", help.what());
        return 0;
    } catch (const VersionRequest&) {
        return print_version();
    } catch (const UsageError& error) {
        throw Error(Errc::invalid_argument, fmt::format("{}; see `tutti {} --help`", error.what(), command->name));
    }
}

}  // namespace

}  // namespace tutti::detail

int main(int count, char** arguments) {
    using namespace tutti::detail;
    open_standard_streams();
    try {
        return dispatch(std::vector<std::string>(arguments + 1, arguments + count));
    } catch (const tutti::Error& error) {
        log_error(error.what());
        return error.code() == tutti::Errc::invalid_argument ? usage_status : 1;
    } catch (const std::exception& error) {
        log_error(error.what());
        return 1;
    }
}
