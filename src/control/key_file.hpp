// The user's own secret, for jobs that get none from their launcher or from TUTTI_KEY.
#pragma once

#include <string>

namespace tutti::detail {

/// In the home folder.
inline constexpr const char* key_file_name = ".tutti-key";

/// The text of the key file, without white space around it. Makes the file if there is none; processes that do so at
/// once, on any hosts, all get the same text. Throws `Error` if there is no file that only this user can use.
std::string key_from_file();

}  // namespace tutti::detail
