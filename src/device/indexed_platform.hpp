// What `tutti bench` and `tutti doctor` need of a platform, since they have no program's buffer to start from.
#pragma once

#include <string_view>

#include "device/device.hpp"

namespace tutti::detail::gpu {

/// A platform whose devices have indices and a collective library.
class IndexedPlatform : public Platform {
public:
    struct Texts {
        std::string_view name;         ///< On a command line.
        std::string_view library;      ///< As `CollectiveLibrary::name`.
        std::string_view if_hidden;    ///< Sentences that tell the user what to do.
        std::string_view if_unusable;  ///< Likewise.
    };
    virtual Texts texts() const noexcept = 0;

    /// Whether the machine has devices, and whether the environment hides them all. Neither starts a driver.
    virtual bool has_hardware() const = 0;
    virtual bool are_devices_hidden() const = 0;

    /// Loads and starts the driver.
    virtual int count_devices() = 0;

    /// It lasts as long as the process. The first call for each index blocks, unless the program has used the device.
    virtual Device& open_device(int index) = 0;

protected:
    ~IndexedPlatform() = default;
};

/// The one whose number is `default_platform_number`.
IndexedPlatform& default_platform() noexcept;

}  // namespace tutti::detail::gpu
