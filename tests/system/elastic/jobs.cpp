#include "system/elastic/jobs.hpp"

#include <doctest/doctest.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>

#include "system/elastic/training_rank.hpp"

namespace tutti::test {

namespace {

namespace fs = std::filesystem;

std::string contents_of(const fs::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

class Classroom {
public:
    Classroom() {
        std::string name = fs::temp_directory_path() / "tutti-elastic-XXXXXX";
        REQUIRE(::mkdtemp(name.data()) != nullptr);
        folder_ = name;
    }
    Classroom(const Classroom&) = delete;

    ~Classroom() {
        std::error_code ignored;
        fs::remove_all(folder_, ignored);
    }

    JobResult run_training(const std::string& placement, const std::string& script) const {
        ::setenv("RANK_PROGRAM", fs::read_symlink("/proc/self/exe").c_str(), 1);
        ::setenv("RANK_FOLDER", folder_.c_str(), 1);
        const std::string command = R"("$LAUNCHER_PROGRAM" run )" + placement +
                                    R"( "$RANK_PROGRAM" rank "$RANK_FOLDER" )" + script +
                                    R"( >"$RANK_FOLDER/output" 2>&1 </dev/null)";
        const int status = std::system(command.c_str());
        JobResult result;
        result.output = placement + " " + script + "\n" + contents_of(folder_ / "output");
        REQUIRE_MESSAGE(status == 0, result.output);
        for (int rank = 0; exists(folder_ / ("state" + std::to_string(rank))); ++rank) {
            result.attempts.push_back(take("attempts", rank));
            result.states.push_back(take("state", rank));
            result.seen.push_back(take("seen", rank));
        }
        return result;
    }

private:
    std::string take(const std::string& name, int rank) const {
        const fs::path path = folder_ / (name + std::to_string(rank));
        std::string contents = contents_of(path);
        fs::remove(path);
        return contents;
    }

    fs::path folder_;
};

}  // namespace

void JobResult::check_complete(int survivors, const std::string& expected_attempts) const {
    INFO(output);
    REQUIRE(std::ssize(attempts) >= survivors);
    for (int rank = 0; rank < survivors; ++rank) CHECK(attempts[rank] == expected_attempts);
    for (const std::string& counts : seen) CHECK(counts == std::string(training_samples, '0' + training_epochs));
}

void JobResult::check_failed(int ranks, Errc code, const std::string& part) const {
    INFO(output);
    CHECK(states.empty());
    const std::string start = "error " + std::to_string(static_cast<int>(code)) + ": ";
    int count = 0;
    std::istringstream lines(output);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with(start) && line.find(part) != std::string::npos) ++count;
    }
    CHECK(count == ranks);
}

JobResult run_training(const std::string& placement, const std::string& script) {
    return Classroom().run_training(placement, script);
}

JobResult run_training_in_stages(std::initializer_list<std::pair<int, int>> stages, const std::string& script) {
    const Classroom classroom;
    JobResult result;
    for (const auto& [ranks, last_step] : stages) {
        const std::string step = std::to_string(last_step);
        std::string words = script;
        words.append(" save-").append(step).append(" stop-").append(step);
        result = classroom.run_training("-n " + std::to_string(ranks), words);
        REQUIRE_MESSAGE(std::ssize(result.states) == ranks, result.output);
    }
    return result;
}

}  // namespace tutti::test
