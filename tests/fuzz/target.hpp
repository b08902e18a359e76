// A fuzz target feeds bytes to a parser and checks what must hold for any bytes.
#pragma once

#include <tutti/error.hpp>

#include <array>
#include <filesystem>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
    std::string_view name;
    bool (*accepts)(std::string_view input);  ///< Aborts if a property does not hold.
    Inputs (*seeds)();                        ///< It accepts these.
};

extern const Target frames, records, coordinator, standby, launchers, hosts, settings, addresses, tuning, values,
    checkpoints;

inline constexpr std::array targets{&frames,   &records,   &coordinator, &standby, &launchers,  &hosts,
                                    &settings, &addresses, &tuning,      &values,  &checkpoints};

void require(bool holds, std::source_location place = std::source_location::current());

/// Nothing if `parse` throws an `Error`, which must have one of `codes`. Any other exception goes on to end the
/// program.
template <class Parse>
auto parsed(std::initializer_list<Errc> codes, Parse parse) -> std::optional<decltype(parse())> {
    try {
        return parse();
    } catch (const Error& error) {
        bool is_expected = false;
        for (const Errc code : codes) is_expected |= code == error.code();
        require(is_expected && *error.what() != '\0');
        return std::nullopt;
    }
}

/// Removes and returns what `text` has before `end`, and removes that too.
std::string_view take_until(std::string_view& text, char end);

/// Removes and returns the first byte of `text`. 0 if there is none.
unsigned take_byte(std::string_view& text);

/// A folder of this process's own, which is removed at exit.
const std::filesystem::path& scratch_folder();

void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace tutti::fuzz
