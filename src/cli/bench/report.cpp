#include "cli/bench/sweep.hpp"

#include <array>
#include <cctype>
#include <string>

#include "base/log.hpp"
#include "base/text.hpp"
#include "device/indexed_platform.hpp"

namespace tutti::detail {

namespace {

struct Column {
    std::string_view key;  ///< Its name among comma-separated values.
    std::string_view title;
    std::string_view unit;
    int width;
    bool is_for_gpu = false;
};

/// The columns of nccl-tests, and more on a GPU: those that describe the call, and then those of a measurement twice,
/// out of place and in place. In a label, {} stands for the collective library's name.
constexpr auto call_columns = std::to_array<Column>({
    {"size", "size", "(B)", 12},
    {"count", "count", "(elements)", 12},
    {"type", "type", "", 9},
    {"redop", "redop", "", 8},
    {"root", "root", "", 5},
    {"calls", "calls", "", 8, true},
});
constexpr auto measurement_columns = std::to_array<Column>({
    {"time_us", "time", "(us)", 11},
    {"algbw_gbs", "algbw", "(GB/s)", 8},
    {"busbw_gbs", "busbw", "(GB/s)", 8},
    {"wrong", "#wrong", "", 7},
    {"{}_time_us", "{}", "(us)", 10, true},
    {"extra_us", "extra", "(us)", 9, true},
    {"bw_ratio", "ratio", "", 6, true},
});

using Cells = std::vector<std::string>;

std::vector<Column> columns_in_use(std::span<const Column> all, const Sweep& sweep) {
    std::vector columns(all.begin(), all.end());
    std::erase_if(columns, [&](const Column& column) { return column.is_for_gpu && !sweep.on_gpu; });
    return columns;
}

std::size_t width_of(std::span<const Column> columns) {
    std::size_t width = 0;
    for (const Column& column : columns) width += column.width + 1;
    return width;
}

class Report {
public:
    Report(const Sweep& sweep, int ranks, ReportStyle style, const GpuRunner* runner)
        : sweep_(sweep),
          ranks_(ranks),
          style_(style),
          library_version_(runner != nullptr ? runner->library_version() : "") {
        for (int half = 0; half < 2; ++half) columns_.insert(columns_.end(), measured_.begin(), measured_.end());
    }

    std::string add(const Row& row) {
        const BenchCollective& collective = sweep_.collective;
        Cells cells{std::to_string(row.size), std::to_string(row.count),
                    std::string(collective.moves_data ? name_of(row.type) : "none"),
                    std::string(collective.reduces ? name_of(row.op) : "none"),
                    std::to_string(collective.has_root ? sweep_.root : -1)};
        if (sweep_.on_gpu) cells.emplace_back(row.pace == Pace::queued ? "queued" : "awaited");
        add_cells(cells, row.size, row.out_of_place);
        add_cells(cells, row.size, row.in_place);
        std::string text = rows_++ == 0 ? header() : "";
        if (style_ == ReportStyle::table) return text + aligned(' ', cells);
        if (sweep_.on_gpu) cells.push_back(library_version_);
        return text + fmt::format("{},{},{}\n", collective.name, ranks_, fmt::join(cells, ","));
    }

    std::string footer() const {
        if (style_ == ReportStyle::csv || !sweep_.collective.moves_data) return {};
        return fmt::format("# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:.4g}\n", wrong_,
                           wrong_ == 0 ? "OK" : "FAILED", bus_bandwidth_total_ / measurements_);
    }

    /// Empty if every element was right.
    std::string error_text() const {
        if (wrong_ == 0) return {};
        return fmt::format("{} gave {} wrong elements{}", sweep_.collective.name, wrong_,
                           sweep_.on_gpu ? fmt::format(", {} of them through bare {}", bare_wrong_, library_) : "");
    }

private:
    std::string label_for(std::string_view pattern) const {
        std::string name(library_);
        for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
        return fmt::format(fmt::runtime(pattern), name);
    }

    Cells labels(std::string_view Column::* label) const {
        Cells cells;
        for (const Column& column : columns_) cells.push_back(label_for(column.*label));
        return cells;
    }

    std::string header() const {
        if (style_ == ReportStyle::csv) {
            Cells keys = labels(&Column::key);
            for (std::string& key : std::span(keys).last(measured_.size())) key.insert(0, "inplace_");
            if (sweep_.on_gpu) keys.push_back(label_for("{}_version"));
            return fmt::format("collective,ranks,{}\n", fmt::join(keys, ","));
        }
        std::string text = fmt::format("# {}, ranks: {}, warm-up calls: {}, timed calls: {}\n", sweep_.collective.name,
                                       ranks_, sweep_.warm_ups, sweep_.iterations);
        if (sweep_.on_gpu) {
            text +=
                fmt::format("# tutti and bare {} {} take {} turns each\n", library_, library_version_, turns_on_gpu);
        }
        const std::size_t half = width_of(measured_);
        text += fmt::format("#\n#{:{}}{:^{}}{:>{}}\n", "", width_of(columns_) - 2 * half, "out-of-place", half,
                            "in-place", half / 2 + 4);
        return text + aligned('#', labels(&Column::title)) + aligned('#', labels(&Column::unit));
    }

    std::string aligned(char first, const Cells& cells) const {
        std::string line(1, first);
        for (std::size_t column = 0; column < cells.size(); ++column) {
            line += fmt::format(" {:>{}}", cells[column], columns_.at(column).width);
        }
        return line.erase(line.find_last_not_of(' ') + 1) + '\n';
    }

    void add_cells(Cells& cells, std::size_t size, const std::optional<Measurement>& measurement) {
        const bool csv = style_ == ReportStyle::csv;
        const std::size_t end = cells.size() + measured_.size();
        const auto add_number = [&](double value, int decimals = 2) {
            cells.push_back(csv ? fmt::format("{:.6g}", value) : fmt::format("{:.{}f}", value, decimals));
        };
        if (measurement) add_number(measurement->own.microseconds);
        if (measurement && sweep_.collective.moves_data) {
            const auto& [own, bare] = *measurement;
            const double bandwidth = static_cast<double>(size) / own.microseconds / 1000;
            const double bus_bandwidth = bandwidth * sweep_.collective.bus_factor(ranks_);
            const std::uint64_t wrong = own.wrong + (bare ? bare->wrong : 0);
            add_number(bandwidth);
            add_number(bus_bandwidth);
            cells.push_back(std::to_string(wrong));
            bus_bandwidth_total_ += bus_bandwidth;
            ++measurements_;
            wrong_ += wrong;
            if (bare) {
                add_number(bare->microseconds);
                add_number(own.microseconds - bare->microseconds);
                add_number(bare->microseconds / own.microseconds, 3);
                bare_wrong_ += bare->wrong;
            }
        }
        cells.resize(end, csv ? "" : "N/A");
    }

    const Sweep& sweep_;
    int ranks_;
    ReportStyle style_;
    std::string_view library_ = gpu::default_platform().texts().library;
    std::string library_version_;
    std::vector<Column> measured_ = columns_in_use(measurement_columns, sweep_);
    std::vector<Column> columns_ = columns_in_use(call_columns, sweep_);
    int rows_ = 0;
    int measurements_ = 0;
    double bus_bandwidth_total_ = 0;
    std::uint64_t wrong_ = 0;
    std::uint64_t bare_wrong_ = 0;
};

}  // namespace

Task<int> report_sweep(ProcessSet set, const Sweep& sweep, ReportStyle style, std::FILE* stream) {
    const std::unique_ptr<GpuRunner> runner = make_gpu_runner(set, sweep);
    Report report(sweep, set.size(), style, runner.get());
    const auto print = [&](const std::string& text) {
        if (set.rank() != 0) return;
        fmt::print(stream, "{}", text);
        std::fflush(stream);
    };
    const std::function<void(const Row&)> print_row = [&](const Row& row) { print(report.add(row)); };
    co_await run_sweep(set, sweep, runner.get(), print_row);
    print(report.footer());
    const std::string error_text = report.error_text();
    if (error_text.empty()) co_return 0;
    if (set.rank() == 0) log_error(error_text);
    co_return 1;
}

}  // namespace tutti::detail
