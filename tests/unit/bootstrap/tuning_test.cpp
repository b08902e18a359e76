#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "bootstrap/tuning_file.hpp"
#include "bootstrap/tuning_text.hpp"
#include "unit/control/checks.hpp"

namespace tutti::detail {
namespace {

constexpr std::string_view one_rule = "tutti-tuning 1\nshape 1x4\nallreduce 12K 3M star\n";

TuningTable table_of(std::string_view text) { return parse_tuning(text, "t"); }

void check_bad_table(const auto& action, std::string_view cause) {
    const Error error = error_of(action);
    INFO(std::string(error.what()));
    CHECK(error.code() == Errc::invalid_argument);
    CHECK(has(error.what(), cause));
}

struct TuningFolder {
    TuningFolder() {
        std::string name = std::filesystem::temp_directory_path() / "tutti-tuning-XXXXXX";
        REQUIRE(::mkdtemp(name.data()) != nullptr);
        folder = name;
    }
    TuningFolder(const TuningFolder&) = delete;
    ~TuningFolder() {
        std::error_code ignored;
        std::filesystem::remove_all(folder, ignored);
    }

    std::filesystem::path folder;
};

TEST_CASE("a stored table of version 1 is read") {
    const TuningTable table = table_of(read_tuning_file(FIXTURES "/version-1.tuning"));
    REQUIRE(table.size() == 3);
    CHECK(table[0].shape == SetShape{.hosts = {{2, 8}, {1, 4}}, .oversubscribed = true});
    CHECK(table[0].rules.size() == 43);
    CHECK(table[1].shape == SetShape{.hosts = {{1, 8}}, .group_size = 4});
    CHECK(table[2].rules.at(0) == TuningRule{find_algorithm(Collective::barrier, "star"), 0, no_size_limit});
    CHECK(table[2].rules.at(1) == TuningRule{find_algorithm(Collective::allreduce, "ring"), 12 << 10, 3 << 20});
    CHECK(table_of(tuning_text(table)) == table);
}

TEST_CASE("a table means the same however an editor has saved it") {
    for (const char* text : {"\xEF\xBB\xBFtutti-tuning 1\r\nshape 1x4\r\nallreduce 12K 3M star\r\n",
                             "tutti-tuning 1\rshape 1x4\rallreduce 12288 3072k\xC2\xA0star",
                             "# mine\n\n tutti-tuning\t1 \n\tShape 1X4 # here\nAllreduce\t12K\t3M\tSTAR\t#\n\n",
                             "tutti-tuning 1\nshape 1x4\n\xEF\xBB\xBFtutti-tuning 1\nallreduce 12K 3M star\n"}) {
        CHECK(table_of(text) == table_of(one_rule));
    }
    CHECK(table_of("tutti-tuning 1\nshape 1x2 1x8 1x2") == table_of("tutti-tuning 1\nshape 1x8 2x2"));
}

TEST_CASE("a bad table is refused with its line and the cause") {
    const auto check = [](const std::string& text, std::string_view cause) {
        check_bad_table([&] { table_of(text); }, cause);
    };
    check("# nothing\n", "the tuning table \"t\" is empty");
    check("shape 1x4\n", "line 1: a tuning table starts with the line `tutti-tuning 1`");
    check("tutti-tuning 2\nnew things", "line 1: the table is of version \"2\"");
    check(std::string("\xFF\xFEt\0u\0", 6), "UTF-16");
    check("tutti-tuning 1\r\n\r\nallreduce 0 max ring", "line 3: a rule needs a line such as `shape 2x8`");
    for (const auto& [line, cause] : std::initializer_list<std::pair<std::string, std::string>>{
             {"shape 4", "\"4\" is not part of a shape"},
             {"shape 0x4", "\"0x4\" is not part of a shape"},
             {"shape crowded", "the shape has no hosts"},
             {"shape 2000000000x2000000000", "a shape has at most"},
             {"shape 1x4", "`shape 1x4` is there twice"},
             {"sendrecv 0 max ring", "\"sendrecv\" is neither `shape` nor one of barrier,"},
             {"gather 0 max ring", "gather has no algorithm \"ring\": give one of binomial,"},
             {"gather 0 star", "a rule has a collective, two sizes and an algorithm"},
             {"gather 0 1.5K star", "\"1.5k\" is not a size"},
             {"gather -1 K star", "\"-1\" is not a size"},
             {"gather 0 17179869184G star", "\"17179869184g\" is not a size"},
             {"gather 1K 1024 star", "the first size must be less than the second"},
             {"allreduce 0 12289 ring", "its sizes overlap those of the rule from 12K to 3M"},
             {"alltoall 0 1M direct", "the choice for alltoall cannot depend on the size"}}) {
        check(std::string(one_rule) + line, "line 4: " + cause);
    }
}

TEST_CASE("a rule holds for its collective and sizes, unless a setting overrules it") {
    const TuningTable table = table_of("tutti-tuning 1\nshape 2x2\nallreduce 12K 3M star");
    const TuningEntry* const entry = find_entry(table, {.hosts = {{2, 2}}});
    REQUIRE(entry != nullptr);
    CHECK(find_entry(table, {.hosts = {{2, 2}}, .oversubscribed = true}) == nullptr);
    CHECK(find_entry(table, {.hosts = {{1, 4}}}) == nullptr);

    const Topology topology{.size = 4, .one_host = false, .groups = {{0, 1}, {2, 3}}};
    const auto is_changed = [&](Collective collective, std::size_t bytes, Preferences preferences = {}) {
        const Algorithm& without = select_algorithm(collective, topology, bytes, preferences);
        preferences.tuned = entry;
        return &select_algorithm(collective, topology, bytes, preferences) != &without;
    };
    CHECK(select_algorithm(Collective::allreduce, topology, 1 << 20, {.tuned = entry}).name == "star");
    CHECK(is_changed(Collective::allreduce, 12 << 10));
    CHECK_FALSE(is_changed(Collective::allreduce, (12 << 10) - 1));
    CHECK_FALSE(is_changed(Collective::allreduce, 3 << 20));
    CHECK_FALSE(is_changed(Collective::reduce, 1 << 20));
    for (const Preferences& preferences :
         {Preferences{.algorithm = "ring"}, {.hierarchical = true}, {.hierarchical = false}, {.reproducible = true}}) {
        CHECK_FALSE(is_changed(Collective::allreduce, 1 << 20, preferences));
    }
}

TEST_CASE("new rules replace only those of their shape and collectives") {
    const std::string old_text =
        "tutti-tuning 1\nshape 1x4 # ours\nallreduce 0 1K star\ngather 0 1K star # by hand\nallreduce 1K 2K ring\n"
        "\n# the other\nshape 2x2\nallreduce 0 1K star\n";
    const std::vector collectives{Collective::allreduce};
    const std::vector<std::string> lines{"allreduce 0 max direct"};
    CHECK(with_rules(old_text, "t", {.hosts = {{1, 4}}}, collectives, lines) ==
          "tutti-tuning 1\nshape 1x4 # ours\ngather 0 1K star # by hand\nallreduce 0 max direct\n"
          "\n# the other\nshape 2x2\nallreduce 0 1K star\n");
    CHECK(with_rules(old_text, "t", {.hosts = {{1, 5}}}, collectives, lines) ==
          old_text + "\nshape 1x5\nallreduce 0 max direct\n");
    CHECK(table_of(with_rules("", "t", {.hosts = {{1, 5}}}, collectives, lines)) ==
          table_of("tutti-tuning 1\nshape 1x5\nallreduce 0 max direct"));
}

TEST_CASE_FIXTURE(TuningFolder, "what is no small regular file is refused at once") {
    check_bad_table([&] { read_tuning_file(folder / "missing"); }, "No such file");
    check_bad_table([&] { read_tuning_file(folder); }, "not a regular file");
    REQUIRE(::mkfifo((folder / "fifo").c_str(), 0600) == 0);
    check_bad_table([&] { read_tuning_file_if_any(folder / "fifo"); }, "not a regular file");
    check_bad_table([&] { require_writable_tuning_file(folder / "missing/table"); }, "cannot write");

    write_tuning_file(folder / "large", std::string(largest_tuning_file, '#'));
    CHECK(read_tuning_file(folder / "large").size() == largest_tuning_file);
    std::ofstream(folder / "large", std::ios::app) << '#';
    check_bad_table([&] { read_tuning_file(folder / "large"); }, "larger than the limit of 256 KiB");
}

TEST_CASE_FIXTURE(TuningFolder, "a table is replaced whole, behind its link and with its permissions") {
    namespace fs = std::filesystem;
    CHECK(read_tuning_file_if_any(folder / "table").empty());
    write_tuning_file(folder / "table", "old");
    fs::permissions(folder / "table", fs::perms{0640});
    fs::create_symlink("table", folder / "link");
    std::ifstream reader(folder / "table");

    require_writable_tuning_file(folder / "link");
    write_tuning_file(folder / "link", "new");
    CHECK(read_tuning_file(folder / "table") == "new");
    CHECK(std::string(std::istreambuf_iterator<char>(reader), {}) == "old");
    CHECK(fs::status(folder / "table").permissions() == fs::perms{0640});
    CHECK(std::distance(fs::directory_iterator(folder), {}) == 2);
}

}  // namespace
}  // namespace tutti::detail
