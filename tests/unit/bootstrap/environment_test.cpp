#include "bootstrap/environment.hpp"

#include <map>

#include "bootstrap/settings.hpp"
#include "unit/bootstrap/variables.hpp"

using namespace std::chrono_literals;
using namespace tutti;
using namespace tutti::detail;

TEST_CASE("a setting comes from the Config, or else its variable, or else its default") {
    use_only({});
    CHECK(read_settings({}).timeout == 30min);
    use_only({{"TUTTI_TIMEOUT", "1s"},
              {"TUTTI_STALL_WARNING", "2s"},
              {"TUTTI_LIVENESS", "3s"},
              {"TUTTI_STARTUP_TIMEOUT", "4s"},
              {"TUTTI_ALGORITHM", " ring "}});
    const Settings settings = read_settings({.timeout = 9s});
    CHECK(settings.timeout == 9s);
    CHECK(settings.stall_warning == 2s);
    CHECK(settings.liveness == 3s);
    CHECK(settings.startup_timeout == 4s);
    CHECK(settings.algorithm == "ring");
    CHECK(unknown_variable_warnings().empty());
}

TEST_CASE("a duration is a number and a unit") {
    const std::map<std::string, std::chrono::milliseconds> cases{{"1ms", 1ms},    {"1.5s", 1500ms}, {" 30 s ", 30s},
                                                                 {"2m", 2min},    {".5min", 30s},   {"0.001s", 1ms},
                                                                 {"8760h", 8760h}};
    for (const auto& [text, value] : cases) {
        use_only({{"TUTTI_TIMEOUT", text}});
        CHECK(read_settings({}).timeout == value);
    }
}

TEST_CASE("numbers, switches and interfaces are read, and auto means the default") {
    use_only({{"TUTTI_LANES", "3"},
              {"TUTTI_HIERARCHICAL", "Off"},
              {"TUTTI_GROUP_SIZE", "auto"},
              {"TUTTI_LOG_LEVEL", "info"},
              {"TUTTI_REPRODUCIBLE", "1"},
              {"TUTTI_INTERFACE", "eth0, eth1"}});
    const Settings settings = read_settings({});
    CHECK(settings.lanes == 3);
    CHECK(settings.hierarchical == false);
    CHECK_FALSE(settings.group_size.has_value());
    CHECK(settings.reproducible);
    CHECK(settings.log_level == LogLevel::info);
    CHECK(settings.interfaces == std::vector<std::string>{"eth0", "eth1"});

    for (const auto& bad : Variables{{"TUTTI_LANES", "17"},
                                     {"TUTTI_GROUP_SIZE", "2x"},
                                     {"TUTTI_LOG_LEVEL", "loud"},
                                     {"TUTTI_REPRODUCIBLE", "2"},
                                     {"TUTTI_INTERFACE", "eth0,"}}) {
        use_only({bad});
        check_refused([] { read_settings({}); }, bad.first);
    }
    use_only({});
    check_refused([] { read_settings({.lanes = 0}); }, "Config::lanes");
}

TEST_CASE("a bad value is refused, with the name of its source") {
    for (const char* text :
         {"", "30", "s", "soon", "-1s", "0s", "0.1ms", "nans", "infh", "1e3s", "1,5s", "1s2", "8761h"}) {
        use_only({{"TUTTI_TIMEOUT", text}});
        check_refused([] { read_settings({}); }, "TUTTI_TIMEOUT=");
    }
    use_only({{"TUTTI_LIVENESS", "99ms"}});
    check_refused([] { read_settings({}); }, "TUTTI_LIVENESS=\"99ms\" is out of range: give at least 100 ms");

    use_only({});
    check_refused([] { read_settings({.timeout = 0ms}); }, "Config::timeout");
    check_refused([] { read_settings({.timeout = std::chrono::milliseconds::max()}); }, "Config::timeout");
    check_refused([] { read_settings({.liveness = 99ms}); }, "Config::liveness");
    check_refused([] { read_settings({.algorithm = ""}); }, "Config::algorithm");
}

TEST_CASE("an unknown variable gets a warning, with the name that was likely meant") {
    use_only({{"TUTTI_TIMEOTU", "1s"}, {"TUTTI_ZZZZZZZZZZZZ", ""}, {"TUTTIFRUTTI", ""}});
    const std::vector<std::string> warnings = unknown_variable_warnings();
    REQUIRE(warnings.size() == 2);
    CHECK(has(warnings[0], "TUTTI_TIMEOTU"));
    CHECK(has(warnings[0], "did you mean TUTTI_TIMEOUT?"));
    CHECK_FALSE(has(warnings[1], "did you mean"));
}

TEST_CASE("ports are a range, or one") {
    use_only({{"TUTTI_PORTS", "50000 - 50100"}});
    CHECK(read_settings({}).ports.first == 50000);
    CHECK(read_settings({}).ports.last == 50100);
    CHECK(read_settings({.ports = "80"}).ports.last == 80);
    for (const char* text : {"", "0-10", "10-9", "1-65536", "1-", "-5", "1-2-3", "1,2"}) {
        use_only({{"TUTTI_PORTS", text}});
        check_refused([] { read_settings({}); }, "TUTTI_PORTS=");
    }
}
