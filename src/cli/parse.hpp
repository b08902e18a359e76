#pragma once

#include <tutti/error.hpp>

#include <CLI/CLI.hpp>

#include <climits>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/number.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"
#include "cli/commands.hpp"

namespace tutti::detail {

/// Adds an option whose one value, called `value_name` in the help, goes to `store` as it was typed.
inline CLI::Option* add_option(CLI::App& app, const std::string& names, const std::string& value_name,
                               const std::string& help, const std::function<void(const std::string&)>& store) {
    return app.add_option_function<std::string>(names, store, help)->type_name(value_name)->take_last();
}

/// Adds an option that stores a whole number from `least` to `most` in `number`.
template <class Number>
void add_number_option(CLI::App& app, const std::string& names, const std::string& value_name, const std::string& help,
                       Number& number, int least, int most = INT_MAX) {
    add_option(app, names, value_name, help, [=, &number](const std::string& text) {
        const std::optional<int> given = number_in<int>(text);
        if (!given || *given < least || *given > most) {
            refuse(fmt::format("{} takes a number from {} {}, not {}", split_list(names).front(), least,
                               most == INT_MAX ? "up" : fmt::format("to {}", most), quote(text)));
        }
        number = *given;  // NOLINT(bugprone-optional-value-conversion): `number` may be a plain int
    });
}

/// An unknown option comes before any other complaint, which it may have caused: its value is taken for an argument.
inline void refuse_unknown_option(const CLI::App& app) {
    const std::vector<std::string> unknown = app.remaining();
    if (!unknown.empty() && unknown.front().starts_with('-') && unknown.front() != "--")
        refuse(fmt::format("there is no option {}", quote(unknown.front())));
}

/// Throws `HelpRequest` or `VersionRequest` if the words ask for those, and `UsageError` if they are unusable.
inline void parse(CLI::App& app, Words words) {
    app.add_flag_callback("--version", [] { throw VersionRequest(); }, "Print the version and exit");
    try {
        app.parse(std::vector(words.rbegin(), words.rend()));
    } catch (const CLI::CallForHelp&) {
        throw HelpRequest(app.help());
    } catch (const CLI::ParseError& error) {
        refuse_unknown_option(app);
        refuse(error.what());
    } catch (const UsageError&) {
        refuse_unknown_option(app);
        throw;
    }
    refuse_unknown_option(app);
}

}  // namespace tutti::detail
