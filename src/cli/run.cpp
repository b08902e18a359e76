// `tutti run`
#include "base/text.hpp"
#include "bootstrap/launcher/launch.hpp"
#include "cli/commands.hpp"
#include "cli/parse.hpp"

namespace tutti::detail {

namespace {

int parse_size(std::string_view text) {
    const auto size = number_in<int>(text);
    if (!size) refuse(fmt::format("-n takes a number from 1 to {}, not {}", max_launched_ranks, quote(text)));
    return *size;
}

std::vector<int> parse_hosts(std::string_view text) {
    std::vector<int> sizes;
    for (std::size_t start = 0; start <= text.size();) {
        const std::size_t end = std::min(text.find(',', start), text.size());
        const auto size = number_in<int>(text.substr(start, end - start));
        if (!size) refuse(fmt::format("--virtual-hosts takes sizes such as 3,1, not {}", quote(text)));
        sizes.push_back(*size);
        start = end + 1;
    }
    return sizes;
}

std::chrono::milliseconds parse_grace(std::string_view text) {
    const std::size_t split = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto count = number_in<double>(text.substr(0, split));
    const std::string_view unit = text.substr(split);
    if (count && (unit.empty() || unit == "s" || unit == "ms")) {
        const std::chrono::duration<double> grace(unit == "ms" ? *count / 1000 : *count);
        if (grace <= std::chrono::hours(24)) return std::chrono::round<std::chrono::milliseconds>(grace);
    }
    refuse(fmt::format("--grace takes a time of up to a day, such as 5s or 200ms, not {}", quote(text)));
}

/// `words` are what the parser did not know, and everything from the first word that is no option.
std::vector<std::string> command_in(std::vector<std::string> words) {
    if (!words.empty() && words.front() == "--") {
        words.erase(words.begin());
    } else if (!words.empty() && words.front().starts_with('-')) {
        refuse(fmt::format("there is no option {}", quote(words.front())));
    }
    if (words.empty()) refuse("a program to run is needed");
    return words;
}

class RunHelp : public CLI::Formatter {
    std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
        return "Usage: tutti run -n N [OPTIONS] PROGRAM [ARGUMENTS...]\n";
    }
};

}  // namespace

int run_command(Words words) {
    CLI::App app("Start N copies of a program as the ranks of one job.", "tutti run");
    app.prefix_command()->formatter(std::make_shared<RunHelp>());
    app.footer(
        "Everything after PROGRAM is passed to it. The exit status is that of the rank that failed first.\n\n"
        "Examples:\n"
        "  tutti run -n 4 ./app --epochs 3\n"
        "  tutti run -n 4 --virtual-hosts 3,1 --tag-output ./app");

    Job job;
    using Text = const std::string&;
    add_option(app, "-n,--ranks", "N", fmt::format("How many ranks, from 1 to {}", max_launched_ranks), [&](Text text) {
        job.size = parse_size(text);
    })->required();
    add_option(app, "--virtual-hosts", "SIZES", "Pretend hosts of these sizes, which talk through UCX on loopback",
               [&](Text text) { job.virtual_hosts = parse_hosts(text); });
    add_option(app, "--grace", "TIME", "How long ranks get to end by themselves after a failure (5s)",
               [&](Text text) { job.grace = parse_grace(text); });
    app.add_flag("--tag-output", job.tag_output, "Start each line of output with its rank");
    app.add_flag_callback("--no-bind", [&] { job.bind = false; }, "Do not bind ranks to cores");

    if (!parse(app, words)) {
        fmt::print("{}", app.help());
        return 0;
    }
    job.command = command_in(app.remaining());
    return launch(job);
}

}  // namespace tutti::detail
