#include "cli/report/charts.h"

#include <array>
#include <bit>
#include <cmath>
#include <set>

#include "cli/host/format.h"
#include "cli/report/svg.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr double kChartWidth = 1040;
constexpr svg::Box kPlot{84, 26, kChartWidth - 84 - 24, 180};
constexpr double kChartHeight = 252;

struct MarkLook {
  const char* symbol;
  const char* name;
  const char* style;
};

// In the order of Mark::Kind.
constexpr MarkLook kMarkLooks[] = {{"▼", "Fault", "fault"},
                                   {"▲", "Link back", "recovery"},
                                   {"■", "No traffic", "gap"},
                                   {"◆", "Trace incomplete", "incomplete"}};

// 1, 2 or 5 times a power of ten, of which at most `most` cover the range.
double roundStep(double range, int most) {
  const double power = std::pow(10, std::floor(std::log10(range / most)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * most >= range) return factor * power;
  }
  return 10 * power;
}

// Draws the grid up to a round value above `highest`, and returns that value.
template <class Text>
double addValueAxis(Html& shapes, double highest, Text textOf) {
  const double step = roundStep(highest, 5);
  const int steps = static_cast<int>(std::ceil(highest / step));
  for (int i = 0; i <= steps; ++i) {
    const double y = kPlot.bottom() - kPlot.height * i / steps;
    shapes.add(svg::line(kPlot.x, y, kPlot.right(), y, i == 0 ? "base" : "grid"));
    shapes.add(svg::label(kPlot.x - 8, y + 4, "end", i == 0 ? "0" : textOf(step * i)));
  }
  return step * steps;
}

double xOf(const Timeline& timeline, double time) {
  return kPlot.x + kPlot.width * time / timeline.length;
}

// A thousand ranks may report one fault, so a place gets one mark of each kind.
Html markShapes(const Timeline& timeline) {
  Html shapes;
  std::set<std::pair<Mark::Kind, int>> taken;
  for (const Mark& mark : timeline.marks) {
    const MarkLook& look = kMarkLooks[static_cast<size_t>(mark.kind)];
    const double x = xOf(timeline, mark.time.begin);
    if (!taken.emplace(mark.kind, static_cast<int>(x / 6)).second) continue;
    Html shape = svg::tip(timeText(mark.time.begin) + ": " + mark.text);
    if (mark.kind == Mark::Kind::Gap) {
      shape.add(svg::rect({x, kPlot.y, xOf(timeline, mark.time.end) - x, kPlot.height}, {"class", "band"}));
    } else {
      shape.add(svg::line(x, kPlot.y - 4, x, kPlot.bottom(), "pointer"));
      shape.add(svg::label(x, kPlot.y - 6, "middle symbol", look.symbol));
    }
    shapes.add("g", {{"class", look.style}}, shape);
  }
  return shapes;
}

}  // namespace

std::string markName(Mark::Kind kind) {
  const MarkLook& look = kMarkLooks[static_cast<size_t>(kind)];
  return std::string(look.symbol) + " " + look.name;
}

const char* markStyle(Mark::Kind kind) {
  return kMarkLooks[static_cast<size_t>(kind)].style;
}

Html throughputChart(const Timeline& timeline) {
  Html shapes;
  const double top = addValueAxis(shapes, std::max(std::ranges::max(timeline.throughput), 1e-3), speedText);
  const double tick = roundStep(timeline.length, 10);
  for (int i = 0; tick * i <= timeline.length; ++i) {
    const double x = xOf(timeline, tick * i);
    shapes.add(svg::line(x, kPlot.bottom(), x, kPlot.bottom() + 4, "base"));
    shapes.add(svg::label(x, kPlot.bottom() + 18, "middle", i == 0 ? "0" : timeText(tick * i)));
  }
  shapes.add(
      svg::label(kPlot.x + kPlot.width / 2, kChartHeight - 6, "middle axis", "Time since the first request"));

  std::string outline = formatted("M%g %g", kPlot.x, kPlot.bottom());
  const double width = kPlot.width / static_cast<double>(timeline.throughput.size());
  for (const double speed : timeline.throughput)
    outline += formatted("V%.1fh%.3f", kPlot.bottom() - kPlot.height * speed / top, width);
  shapes.add("path", {{"d", outline + formatted("V%g", kPlot.bottom())}, {"class", "curve"}});
  return svg::picture(kChartWidth, kChartHeight, "Throughput of the job over time",
                      shapes.add(markShapes(timeline)));
}

Html sizeChart(const Job& job) {
  // Bin 0 has the empty messages, and bin n those of more than 2^(n-2) bytes and at most 2^(n-1).
  constexpr int kBins = 34;
  constexpr int kFewestBins = 12;
  std::array<uint64_t, kBins> messages{};
  std::array<double, kBins> bytes{};
  double allBytes = 0;
  int first = kBins;
  int last = 0;
  for (const Delivery& delivery : job.deliveries) {
    const int bin = delivery.size == 0 ? 0 : 33 - std::countl_zero(delivery.size - 1);
    ++messages[bin];
    bytes[bin] += delivery.size;
    allBytes += delivery.size;
    first = std::min(first, bin);
    last = std::max(last, bin);
  }
  const int padding = std::max(0, kFewestBins - (last - first)) / 2;
  first = std::max(0, first - padding);
  last = std::min(kBins - 1, last + padding);

  const auto messageShare = [&](uint64_t count) {
    return static_cast<double>(count) / static_cast<double>(job.deliveries.size());
  };
  const auto byteShare = [&](double count) { return count / std::max(allBytes, 1.0); };
  Html shapes;
  const double top = addValueAxis(
      shapes, std::max(messageShare(std::ranges::max(messages)), byteShare(std::ranges::max(bytes))),
      shareText);
  const double width = kPlot.width / (last - first + 1);
  for (int bin = first; bin <= last; ++bin) {
    const double middle = kPlot.x + (bin - first + 0.5) * width;
    const std::string size = sizeText(bin == 0 ? 0 : uint64_t{1} << (bin - 1));
    if (width > 48 || bin % 2 == 1) shapes.add(svg::label(middle, kPlot.bottom() + 18, "middle", size));
    if (messages[bin] == 0) continue;
    const std::string tip =
        "Up to " + size + ": " + counted(messages[bin], "message") + ", " + bytesText(bytes[bin]);
    const auto addBar = [&](double x, double share, const char* style) {
      const double height = std::max(1.0, kPlot.height * share / top);
      shapes.add(svg::rect({x, kPlot.bottom() - height, 0.36 * width, height}, {"class", style}, tip));
    };
    addBar(middle - 0.36 * width, messageShare(messages[bin]), "messages");
    addBar(middle, byteShare(bytes[bin]), "bytes");
  }
  shapes.add(svg::label(kPlot.x + kPlot.width / 2, kChartHeight - 6, "middle axis", "Message size, up to"));
  return svg::picture(kChartWidth, kChartHeight, "Histogram of message sizes", shapes);
}

}  // namespace nccl_ucx::cli::report
