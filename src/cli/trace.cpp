// `tutti trace`
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/parse.hpp"
#include "cli/trace/summary.hpp"

namespace tutti::detail {

int trace_command(Words words) {
    CLI::App app("Sum up a trace: time and bandwidth by operation, and which rank keeps the others waiting.",
                 "tutti trace");
    app.footer(
        "`tutti run --trace FILE` writes a trace. For the timeline, open it in Perfetto.\n\n"
        "Example:\n"
        "  tutti trace job.json");

    std::string path;
    std::size_t rows = 20;
    app.add_option("FILE", path, "What `tutti run --trace` or TUTTI_TRACE wrote")->type_name("")->required();
    add_number_option(app, "--rows", "N", "The most rows of each table (20)", rows, 1);
    parse(app, words);

    try {
        std::ifstream file(path, std::ios::binary);
        if (!file) throw Error(Errc::invalid_argument, "cannot be read: " + std::system_category().message(errno));
        if (std::filesystem::is_directory(path)) throw Error(Errc::invalid_argument, "is a folder");
        fmt::print("{}", summary::report(summary::summarise(file), rows));
    } catch (const Error& error) {
        throw Error(error.code(), fmt::format("{} {}", quote(path), error.what()));
    }
    return 0;
}

}  // namespace tutti::detail
