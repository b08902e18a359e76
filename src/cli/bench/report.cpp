#include "cli/bench/report.hpp"

#include <array>
#include <string>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// The columns of nccl-tests: five that describe the call, then four each for out of place and in place.
using Cells = std::vector<std::string>;
constexpr std::array widths{12, 12, 9, 8, 5, 11, 8, 8, 7, 11, 8, 8, 7};

class Report {
public:
    Report(const Sweep& sweep, int ranks, ReportStyle style) : sweep_(sweep), ranks_(ranks), style_(style) {}

    std::string add(const Row& row) {
        const Collective& collective = sweep_.collective;
        Cells cells{std::to_string(row.size), std::to_string(row.count),
                    std::string(collective.moves_data ? name_of(row.type) : "none"),
                    std::string(collective.reduces ? name_of(row.op) : "none"),
                    std::to_string(collective.has_root ? sweep_.root : -1)};
        add_cells(cells, row.size, row.out_of_place);
        add_cells(cells, row.size, row.in_place);
        std::string text = rows_++ == 0 ? header() : "";
        if (style_ == ReportStyle::table) return text + aligned(' ', cells);
        return text + fmt::format("{},{},{}\n", collective.name, ranks_, fmt::join(cells, ","));
    }

    std::string footer() const {
        if (style_ == ReportStyle::csv || !sweep_.collective.moves_data) return {};
        return fmt::format("# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:.4g}\n", wrong_,
                           wrong_ == 0 ? "OK" : "FAILED", bus_bandwidth_total_ / measurements_);
    }

    std::uint64_t wrong() const { return wrong_; }

private:
    std::string header() const {
        if (style_ == ReportStyle::csv) {
            return "collective,ranks,size,count,type,redop,root,"
                   "time_us,algbw_gbs,busbw_gbs,wrong,inplace_time_us,inplace_algbw_gbs,inplace_busbw_gbs,inplace_"
                   "wrong\n";
        }
        return fmt::format("# {}, ranks: {}, warm-up calls: {}, timed calls: {}\n#\n#{:51}{:^38}{:>23}\n",
                           sweep_.collective.name, ranks_, sweep_.warm_ups, sweep_.iterations, "", "out-of-place",
                           "in-place") +
               aligned('#', {"size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong", "time",
                             "algbw", "busbw", "#wrong"}) +
               aligned('#',
                       {"(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)"});
    }

    static std::string aligned(char first, const Cells& cells) {
        std::string line(1, first);
        for (std::size_t column = 0; column < cells.size(); ++column) {
            line += fmt::format(" {:>{}}", cells[column], widths.at(column));
        }
        return line + '\n';
    }

    void add_cells(Cells& cells, std::size_t size, const std::optional<Measurement>& measurement) {
        const bool csv = style_ == ReportStyle::csv;
        const std::size_t end = cells.size() + 4;
        const auto add_number = [&](double value) {
            cells.push_back(csv ? fmt::format("{:.6g}", value) : fmt::format("{:.2f}", value));
        };
        if (measurement) add_number(measurement->microseconds);
        if (measurement && sweep_.collective.moves_data) {
            const double bandwidth = static_cast<double>(size) / measurement->microseconds / 1000;
            const double bus_bandwidth = bandwidth * sweep_.collective.bus_factor(ranks_);
            add_number(bandwidth);
            add_number(bus_bandwidth);
            cells.push_back(std::to_string(measurement->wrong));
            bus_bandwidth_total_ += bus_bandwidth;
            ++measurements_;
            wrong_ += measurement->wrong;
        }
        cells.resize(end, csv ? "" : "N/A");
    }

    const Sweep& sweep_;
    int ranks_;
    ReportStyle style_;
    int rows_ = 0;
    int measurements_ = 0;
    double bus_bandwidth_total_ = 0;
    std::uint64_t wrong_ = 0;
};

}  // namespace

Task<int> report_sweep(ProcessSet set, const Sweep& sweep, ReportStyle style, std::FILE* stream) {
    Report report(sweep, set.size(), style);
    const auto print = [&](const std::string& text) {
        if (set.rank() != 0) return;
        fmt::print(stream, "{}", text);
        std::fflush(stream);
    };
    const std::function<void(const Row&)> print_row = [&](const Row& row) { print(report.add(row)); };
    co_await run_sweep(set, sweep, print_row);
    print(report.footer());
    if (report.wrong() == 0) co_return 0;
    if (set.rank() == 0) log(fmt::format("{} gave {} wrong elements", sweep.collective.name, report.wrong()));
    co_return 1;
}

}  // namespace tutti::detail
