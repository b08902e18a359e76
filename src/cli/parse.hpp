#pragma once

#include <tutti/error.hpp>

#include <CLI/CLI.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/number.hpp"
#include "cli/commands.hpp"

namespace tutti::detail {

/// Adds an option whose one value, called `value_name` in the help, goes to `store` as it was typed.
inline CLI::Option* add_option(CLI::App& app, const std::string& names, const std::string& value_name,
                               const std::string& help, const std::function<void(const std::string&)>& store) {
    return app.add_option_function<std::string>(names, store, help)->type_name(value_name)->take_last();
}

/// Returns false if the words ask for help. Throws `VersionRequest`, or `Misuse` if they are unusable.
inline bool parse(CLI::App& app, Words words) {
    app.add_flag_callback("--version", [] { throw VersionRequest(); }, "Print the version and exit");
    try {
        app.parse(std::vector(words.rbegin(), words.rend()));
        return true;
    } catch (const CLI::CallForHelp&) {
        return false;
    } catch (const CLI::ParseError& error) {
        refuse(error.what());
    }
}

}  // namespace tutti::detail
