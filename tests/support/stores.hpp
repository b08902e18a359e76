// Stores for ranks on threads, and for ranks in the processes of one machine.
#pragma once

#include <tutti/store.hpp>

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace tutti::test {

class MemoryStore : public Store {
public:
    void set(std::string_view key, std::string_view value) override {
        const std::scoped_lock hold(mutex_);
        values_[std::string(key)] = value;
        changed_.notify_all();
    }

    std::optional<std::string> get(std::string_view key, std::chrono::milliseconds wait) override {
        std::unique_lock hold(mutex_);
        if (!changed_.wait_for(hold, wait, [&] { return values_.contains(key); })) return std::nullopt;
        return values_.find(key)->second;
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<std::string, std::string, std::less<>> values_;
};

/// Keeps each value in a file whose path starts with `prefix`. It never waits.
class FileStore final : public Store {
public:
    explicit FileStore(std::string prefix) noexcept : prefix_(std::move(prefix)) {}

    void set(std::string_view key, std::string_view value) override {
        std::ofstream(path_of(key) + ".new") << value;
        std::filesystem::rename(path_of(key) + ".new", path_of(key));
    }

    std::optional<std::string> get(std::string_view key, std::chrono::milliseconds /*wait*/) override {
        std::ifstream file(path_of(key));
        if (!file) return std::nullopt;
        return std::string(std::istreambuf_iterator<char>(file), {});
    }

private:
    std::string path_of(std::string_view key) const {
        return prefix_ + "-" + std::to_string(std::hash<std::string_view>()(key));
    }

    std::string prefix_;
};

}  // namespace tutti::test
