#pragma once

#include <string>

namespace tutti::python {

/// "train.py:88": the innermost line of this thread's Python stack that is the program's own, and not that of a library
/// which `skip_files` has named. Without such a line it is the outermost, and without a stack "Python".
std::string calling_place();

}  // namespace tutti::python
