#pragma once

#include <tutti/detail/language.hpp>

namespace tutti::detail {

/// A function of the program's, which one of tutti's threads runs once.
class Work {
public:
    virtual ~Work() = default;
    virtual void run() = 0;
};

}  // namespace tutti::detail
