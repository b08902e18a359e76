#pragma once

#include <tutti/error.hpp>

#include <dlfcn.h>

#include <string>

namespace tutti::detail {

/// Converts to the address of `name` in a library from `dlopen`, or throws `Errc::system` if the library lacks it.
struct Symbol {
    template <class T>
    operator T*() const {  // NOLINT(google-explicit-constructor)
        if (void* const address = ::dlsym(library, name)) return reinterpret_cast<T*>(address);
        throw Error(Errc::system, std::string(::dlerror()) + "; install a newer version of that library");
    }

    void* library;
    const char* name;
};

}  // namespace tutti::detail
