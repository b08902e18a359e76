// `tutti bench`
#include <tutti/runtime.hpp>

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <exception>
#include <map>
#include <ranges>

#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/bench/sweep.hpp"
#include "cli/bench/tuner.hpp"
#include "cli/commands.hpp"
#include "cli/parse.hpp"
#include "device/indexed_platform.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t default_first_size = 8;
constexpr std::size_t default_last_size = 32 << 20;
constexpr std::size_t max_sizes = 100'000;

std::size_t parse_bytes(std::string_view flag, std::string_view text) {
    std::string_view digits = text;
    const auto unit = text.empty() ? std::string_view::npos
                                   : std::string_view("KMG").find(static_cast<char>(std::toupper(text.back() & 0xff)));
    if (unit != std::string_view::npos) digits.remove_suffix(1);
    const auto count = number_in<double>(digits);
    if (!count || !(*count >= 0))
        refuse(fmt::format("{} takes a size such as 8, 4K or 128M, not {}", flag, quote(text)));

    const double bytes = unit == std::string_view::npos ? *count : std::ldexp(*count, 10 * static_cast<int>(unit + 1));
    const long limit = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 2;
    if (bytes > static_cast<double>(limit)) {
        refuse(fmt::format("{} {} is more than half of this host's memory ({}M)", flag, text, limit >> 20));
    }
    return static_cast<std::size_t>(bytes);
}

/// Each name that a flag takes, and what it stands for.
template <class T>
using Choices = std::map<std::string_view, T>;

template <class T>
std::string names_in(const Choices<T>& choices) {
    return fmt::format("{}", fmt::join(std::views::keys(choices), ", "));
}

template <class T>
T choose(std::string_view flag, std::string_view text, const Choices<T>& choices) {
    const auto choice = choices.find(text);
    if (choice == choices.end()) refuse(fmt::format("{} is one of {}, not {}", flag, names_in(choices), quote(text)));
    return choice->second;
}

Choices<BenchCollective> collective_choices() {
    Choices<BenchCollective> choices;
    for (const BenchCollective& collective : bench_collectives()) choices[collective.name] = collective;
    return choices;
}

Choices<std::vector<ElementType>> type_choices() {
    using enum ElementType;
    Choices<std::vector<ElementType>> choices{
        {"half", {float16}}, {"float", {float32}}, {"double", {float64}}, {name_of(boolean), {boolean}}};
    for (const auto type :
         {int8, uint8, int16, uint16, int32, uint32, int64, uint64, float16, bfloat16, float32, float64}) {
        choices[name_of(type)] = {type};
        choices["all"].push_back(type);
    }
    return choices;
}

Choices<std::vector<Op>> op_choices() {
    using enum Op;
    Choices<std::vector<Op>> choices{
        {"prod", {product}}, {"avg", {average}}, {"all", {sum, product, min, max, average}}};
    for (const Op op : {sum, average, product, min, max, bit_and, bit_or, bit_xor, adasum}) choices[name_of(op)] = {op};
    return choices;
}

struct SizeFlags {
    std::optional<std::size_t> first;
    std::optional<std::size_t> last;
    std::optional<std::size_t> step;
    std::optional<int> factor;
};

std::vector<std::size_t> sizes_for(const SizeFlags& flags) {
    const std::size_t first = flags.first.value_or(std::min(default_first_size, flags.last.value_or(SIZE_MAX)));
    const std::size_t last = flags.last.value_or(std::max(default_last_size, first));
    const std::size_t factor = flags.factor.value_or(flags.step ? 1 : 2);
    const std::size_t step = flags.step.value_or(1 << 20);
    if (first > last) refuse(fmt::format("-b is {} bytes, which is more than -e, {} bytes", first, last));
    if (step == 0) refuse("-i must be at least 1");

    std::vector sizes{first};
    for (std::size_t size = first;
         factor == 1 ? step <= last - size : std::max<std::size_t>(size, 1) <= last / factor;) {
        size = factor == 1 ? size + step : std::max<std::size_t>(size * factor, 1);
        sizes.push_back(size);
        if (sizes.size() > max_sizes) refuse(fmt::format("-b, -e and -i give more than {} sizes", max_sizes));
    }
    return sizes;
}

struct Request {
    Sweep sweep;
    ReportStyle style = ReportStyle::table;
    TuningRequest tuning;  ///< It has a path if that is what was asked for.
    std::string help;      ///< If that is what was asked for.
};

/// Names with commas between them.
std::vector<BenchCollective> parse_collectives(std::string_view text) {
    std::vector<BenchCollective> collectives;
    for (const std::string_view name : split_list(text))
        collectives.push_back(choose("the collective", name, collective_choices()));
    return collectives;
}

void add_tuning_options(CLI::App& app, TuningRequest& tuning) {
    add_option(app, "--tune", "FILE",
               "Find the fastest algorithms for this placement, and put them in a table for TUTTI_TUNING",
               [&](const std::string& text) {
                   if (text.empty()) refuse("--tune takes the name of a file");
                   tuning.path = text;
               });
    add_number_option(app, "--seconds", "N", fmt::format("How long --tune may take ({})", tuning.seconds),
                      tuning.seconds, 1);
}

void check_tuning(const CLI::App& app, const Request& request) {
    for (const char* flag : {"-n", "-w", "--device", "--csv"}) {
        if (app.count(flag) > 0) refuse(fmt::format("--tune does not go with {}", flag));
    }
    if (request.sweep.types.size() > 1 || request.sweep.ops.size() > 1) refuse("--tune takes one type and one op");
    for (const BenchCollective& collective : request.tuning.collectives) {
        if (!can_be_tuned(collective)) refuse(fmt::format("{} has no choice of algorithms to tune", collective.name));
    }
}

Request parse_request(Words words) {
    const gpu::IndexedPlatform::Texts platform = gpu::default_platform().texts();
    CLI::App app("Time a collective over a range of sizes and check its results, with the flags of nccl-tests.",
                 "tutti bench");
    app.footer(
        fmt::format("Types: {}\nOps: {}\n\n"
                    "Examples:\n"
                    "  tutti run -n 4 tutti bench -b 8 -e 128M -f 2\n"
                    "  tutti run -n 4 tutti bench broadcast -d half --csv\n"
                    "  tutti run -n 2 tutti bench --device {}\n"
                    "  tutti run -n 4 tutti bench --tune cluster.tuning",
                    names_in(type_choices()), names_in(op_choices()), platform.name));

    Request request;
    Sweep& sweep = request.sweep;
    std::vector<BenchCollective>& named = request.tuning.collectives;
    SizeFlags sizes;
    using Text = const std::string&;
    add_option(app, "COLLECTIVE", "",
               fmt::format("{} ({}). --tune takes several, with commas (all)", names_in(collective_choices()),
                           sweep.collective.name),
               [&](Text text) { named = parse_collectives(text); });
    add_option(app, "-b,--minbytes", "SIZE", "The first size, such as 8, 4K or 128M (8)",
               [&](Text text) { sizes.first = parse_bytes("-b", text); });
    add_option(app, "-e,--maxbytes", "SIZE", "The largest size (32M)",
               [&](Text text) { sizes.last = parse_bytes("-e", text); });
    add_number_option(app, "-f,--stepfactor", "N", "Multiply the size by this at each step (2)", sizes.factor, 1);
    add_option(app, "-i,--stepbytes", "SIZE", "Add this instead (1M, with -f 1)",
               [&](Text text) { sizes.step = parse_bytes("-i", text); });
    add_number_option(app, "-n,--iters", "N", "Timed calls at each size (20)", sweep.iterations, 1);
    add_number_option(app, "-w,--warmup_iters", "N", "Calls before those (5)", sweep.warm_ups, 0);
    add_option(app, "-d,--datatype", "TYPE", "The element type (float)",
               [&](Text text) { sweep.types = choose("-d", text, type_choices()); });
    add_option(app, "-o,--op", "OP", "The reduction (sum)",
               [&](Text text) { sweep.ops = choose("-o", text, op_choices()); });
    add_number_option(app, "-r,--root", "RANK", "The root (0)", sweep.root, 0);
    add_option(
        app, "--device", "DEVICE",
        fmt::format("Where the buffers are: cpu, or {}, which times bare {} too (cpu)", platform.name,
                    platform.library),
        [&](Text text) { sweep.on_gpu = choose<bool>("--device", text, {{"cpu", false}, {platform.name, true}}); });
    app.add_flag_callback("--csv", [&] { request.style = ReportStyle::csv; }, "Print comma-separated values");
    add_tuning_options(app, request.tuning);

    parse(app, words);
    sweep.sizes = sizes_for(sizes);
    if (!request.tuning.path.empty()) {
        check_tuning(app, request);
        return request;
    }
    if (app.count("--seconds") > 0) refuse("--seconds needs --tune");
    if (named.size() > 1) refuse("only --tune takes several collectives");
    if (!named.empty()) sweep.collective = named.front();
    if (!sweep.collective.reduces) sweep.ops.resize(1);
    if (!sweep.collective.moves_data) {
        sweep.sizes = {0};
        sweep.types.resize(1);
    }
    return request;
}

}  // namespace

int bench_command(Words words) {
    // A refusal waits, because only the runtime knows which rank is the one to print help or refuse the flags.
    Request request;
    std::exception_ptr refusal;
    try {
        request = parse_request(words);
    } catch (const HelpRequest& help) {
        request.help = help.what();
    } catch (const UsageError&) {
        refusal = std::current_exception();
    }

    Config config{.flight_recorder = 0};            // the errors here are those of flags
    if (!request.sweep.on_gpu) config.gpu = false;  // or each collective would ask where the members' buffers are
    if (!request.tuning.path.empty()) config.tuning = "";  // it may name the file that is yet to be written
    Runtime runtime(config);
    const ProcessSet world = runtime.world();
    int status = 0;
    try {
        if (refusal) std::rethrow_exception(refusal);
        if (!request.help.empty()) {
            if (world.rank() == 0) fmt::print("{}", request.help);
        } else if (request.tuning.path.empty()) {
            status = runtime.run(report_sweep(world, request.sweep, request.style, stdout));
        } else {
            if (world.size() == 1)
                refuse("--tune needs several ranks: start it with `tutti run`, placed as your job is");
            runtime.run(tune(world, request.tuning, request.sweep));
        }
    } catch (const UsageError&) {
        if (world.rank() == 0) throw;
        return 0;  // rank 0 has the same flags, and fails for all
    } catch (const Error& error) {
        if (error.code() != Errc::invalid_argument || world.rank() == 0) throw;
        return 0;
    }
    runtime.leave();
    return status;
}

}  // namespace tutti::detail
