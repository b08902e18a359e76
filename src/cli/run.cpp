// `tutti run`
#include <unistd.h>
#include <wordexp.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/parse.hpp"
#include "control/key.hpp"
#include "launcher/launch.hpp"

namespace tutti::detail {

namespace {

int parse_size(std::string_view text) {
    const auto size = number_in<int>(text);
    if (!size) refuse(fmt::format("-n takes a number from 1 to {}, not {}", max_launched_ranks, quote(text)));
    return *size;
}

int parse_min_ranks(std::string_view text) {
    const auto count = number_in<int>(text);
    if (!count) refuse(fmt::format("--min-ranks takes a number from 1 to the job's size, not {}", quote(text)));
    return *count;
}

std::vector<int> parse_virtual_hosts(std::string_view text) {
    std::vector<int> sizes;
    for (const std::string_view item : split_list(text)) {
        const auto size = number_in<int>(item);
        if (!size) refuse(fmt::format("--virtual-hosts takes sizes such as 3,1, not {}", quote(text)));
        sizes.push_back(*size);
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

/// "NAME=value" from that, or from "NAME".
std::string parse_variable(const std::string& text) {
    const std::string name = text.substr(0, text.find('='));
    if (name.empty()) refuse("-x takes NAME or NAME=VALUE, and the name is missing");
    if (name != text) {
        if (name == key_variable)
            refuse("other users can read a command line, so export TUTTI_KEY instead of using -x");
        return text;
    }
    const char* const value = std::getenv(name.c_str());
    if (value == nullptr) refuse(fmt::format("-x names the variable {}, which is not set", quote(name)));
    return fmt::format("{}={}", name, value);
}

std::vector<std::string> parse_ssh(const std::string& text) {
    wordexp_t words{};
    const int failure = ::wordexp(text.c_str(), &words, WRDE_NOCMD);
    const std::unique_ptr<wordexp_t, decltype(&::wordfree)> owner(&words, ::wordfree);
    if (failure != 0 || words.we_wordc == 0) {
        refuse(fmt::format("--ssh takes a program and its options, quoted as for a shell, not {}", quote(text)));
    }
    return {words.we_wordv, words.we_wordv + words.we_wordc};
}

Address parse_rendezvous(std::string_view text) {
    if (text.starts_with('@')) refuse(fmt::format("--rendezvous takes HOST:PORT, not {}", quote(text)));
    return Address::parse(text, "--rendezvous " + quote(text));
}

/// The launcher and its ranks both take it from the environment.
void set_trace_file(const std::string& path) {
    if (path.empty()) refuse("--trace takes the name of a file");
    ::setenv("TUTTI_TRACE", path.c_str(), 1);
}

int all_slots(const Job& job) {
    std::int64_t slots = std::accumulate(job.virtual_hosts.begin(), job.virtual_hosts.end(), std::int64_t{0});
    for (const HostSlots& host : job.hosts) slots += host.slots;
    if (job.hosts.empty() && job.virtual_hosts.empty())
        refuse("--ranks is required, unless --hosts or --hostfile is given");
    if (slots > max_launched_ranks) {
        refuse(fmt::format("the hosts have {} slots, but a job has at most {} ranks: say how many with -n", slots,
                           max_launched_ranks));
    }
    return static_cast<int>(slots);
}

/// `words` are everything from the first word that is no option.
std::vector<std::string> command_in(std::vector<std::string> words) {
    if (!words.empty() && words.front() == "--") words.erase(words.begin());
    if (words.empty()) refuse("a program to run is needed");
    return words;
}

class RunHelp : public CLI::Formatter {
    std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
        return "Usage: tutti run -n N [OPTIONS] PROGRAM [ARGUMENTS...]\n"
               "       tutti run --hosts LIST [OPTIONS] PROGRAM [ARGUMENTS...]\n";
    }
};

}  // namespace

int run_command(Words words) {
    CLI::App app("Start N copies of a program as the ranks of one job.", "tutti run");
    app.prefix_command()->formatter(std::make_shared<RunHelp>());
    app.footer(
        "Everything after PROGRAM is passed to it. The exit status is that of the rank that failed first.\n"
        "With --min-ranks it is 0 if M ranks finish well, unless a rank reports an error that no other has handled.\n\n"
        "Examples:\n"
        "  tutti run -n 4 ./app --epochs 3\n"
        "  tutti run --hosts a:4,b:4 -x LD_LIBRARY_PATH ./app\n"
        "  tutti run -n 8 --min-ranks 6 --respawn 4 ./app\n"
        "  tutti run -n 4 --virtual-hosts 3,1 --tag-output ./app");

    Job job;
    std::optional<int> size;
    bool is_dry_run = false;
    using Text = const std::string&;
    add_option(app, "-n,--ranks", "N", fmt::format("How many ranks, from 1 to {} (all slots)", max_launched_ranks),
               [&](Text text) { size = parse_size(text); });
    auto* const hosts = add_option(app, "--hosts", "LIST", "Hosts and their slots, such as a:4,b:4 or n[01-16]:4",
                                   [&](Text text) { job.hosts = parse_host_list(text); });
    auto* const hostfile = add_option(app, "--hostfile", "FILE", "The same, with one host a line", [&](Text text) {
                               job.hosts = read_hostfile(text);
                           })->excludes(hosts);
    auto* const ssh = add_option(app, "--ssh", "COMMAND", "What reaches other hosts, in place of ssh",
                                 [&](Text text) { job.ssh = parse_ssh(text); });
    add_option(app, "--rendezvous", "HOST:PORT", "No ssh: you run this on each host, and they meet at the first",
               [&](Text text) { job.rendezvous = parse_rendezvous(text); })
        ->excludes(ssh);
    add_option(app, "-x", "NAME[=VALUE]", "Pass a variable on to all ranks; may be repeated", [](Text) {
    })->each([&](Text text) {
          job.variables.push_back(parse_variable(text));
      })->take_all();
    add_option(app, "--virtual-hosts", "SIZES", "Pretend hosts of these sizes, which talk through UCX on loopback",
               [&](Text text) { job.virtual_hosts = parse_virtual_hosts(text); })
        ->excludes(hosts, hostfile);
    add_option(app, "--min-ranks", "M", "Go on after failures while M ranks live (all of them)",
               [&](Text text) { job.tolerance.min_ranks = parse_min_ranks(text); });
    add_number_option(app, "--respawn", "N", "Replace up to N ranks that fail; the program calls admit() (0)",
                      job.tolerance.replacements, 0, max_replacements);
    add_option(app, "--grace", "TIME", "How long ranks get to end after a failure or a signal (5s)",
               [&](Text text) { job.grace = parse_grace(text); });
    add_option(app, "--trace", "FILE", "Write a trace of all ranks, for Perfetto and `tutti trace`", set_trace_file);
    app.add_flag("--tag-output", job.tag_output, "Start each line of output with its rank");
    app.add_flag_callback("--no-bind", [&] { job.bind = false; }, "Do not bind ranks to cores");
    app.add_flag("--dry-run", is_dry_run, "Only print each rank and its host");

    parse(app, words);
    job.size = size ? *size : all_slots(job);
    if (job.tolerance.replacements > 0 && !job.tolerance.min_ranks) job.tolerance.min_ranks = job.size;
    if (job.rendezvous && job.hosts.empty()) refuse("--rendezvous needs --hosts or --hostfile");
    if (!is_dry_run || !app.remaining().empty()) job.command = command_in(app.remaining());
    if (!is_dry_run) return launch(job);

    int rank = 0;
    for (const std::string& host : hosts_by_rank(job)) fmt::print("{} {}\n", rank++, host);
    return 0;
}

int agent_command(Words words) {
    if (!words.empty() || ::isatty(STDIN_FILENO) != 0) {
        throw Error(Errc::invalid_argument, "only `tutti run` starts an agent, over an ssh that has no terminal");
    }
    return launch_agent();
}

}  // namespace tutti::detail
