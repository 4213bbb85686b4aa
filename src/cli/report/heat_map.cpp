#include "cli/report/heat_map.h"

#include <array>
#include <cmath>
#include <map>

#include "cli/report/svg.h"
#include "cli/report/words.h"

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kMostCells = 64;
constexpr size_t kMostAxisLabels = 16;
constexpr size_t kMostCellsWithValues = 5;
constexpr size_t kLongestAxisLabel = 17;
constexpr double kMapWidth = 500;
constexpr double kCharacterWidth = 6.6;
// A scale covers at least this ratio, so that small differences look small.
constexpr double kLeastRange = 10;

// From the low end to the high one. Lightness alone orders each, so they suit every kind of colour vision.
using Palette = std::array<std::array<double, 3>, 4>;
constexpr Palette kTrafficPalette = {{{214, 230, 245}, {140, 185, 222}, {58, 128, 190}, {16, 68, 132}}};
constexpr Palette kSpeedPalette = {{{62, 18, 88}, {52, 96, 141}, {56, 168, 130}, {190, 226, 120}}};

struct Cell {
  double value = 0;
  uint32_t link = 0;  // the one whose speed it shows
  bool isSlow = false;
};
using Cells = std::map<std::pair<size_t, size_t>, Cell>;

class HeatMap {
 public:
  HeatMap(const Job& job, const Palette& palette, std::string (*valueText)(double))
      : job_(job),
        palette_(palette),
        valueText_(valueText),
        inCell_(processesInCell(job)),
        count_((job.processes.size() + inCell_ - 1) / inCell_),
        byRank_(std::ranges::all_of(job.processes,
                                    [](const Process& one) { return one.rank || !one.isTraced(); })) {
    size_t longest = 0;
    for (size_t i = 0; i < job.processes.size(); i += inCell_)
      longest = std::max(longest, axisLabel(i).size());
    turned_ = longest > 4;
    const double labelWidth = kCharacterWidth * static_cast<double>(longest);
    const double side = kMapWidth - labelWidth - (turned_ ? 80 : 44);
    grid_ = {labelWidth + 32, turned_ ? 0.72 * labelWidth + 36 : 44, side, side};
  }

  std::pair<size_t, size_t> placeOf(const Link& link) const {
    return {link.from.process / inCell_, link.to.process / inCell_};
  }

  template <class Tip>
  Html draw(const std::string& description, const Cells& cells, Tip tipOf) {
    for (const auto& [place, cell] : cells) {
      lowest_ = lowest_ > 0 ? std::min(lowest_, cell.value) : cell.value;
      highest_ = std::max(highest_, cell.value);
    }
    lowest_ = std::min(lowest_, highest_ / kLeastRange);
    Html shapes = svg::rect(grid_, {"class", "blank"});
    // Frames are filled and lie under their cells, so that those of neighbours merge into one.
    Html frames;
    Html insides;
    Html slowCells;
    for (const auto& [place, cell] : cells) {
      const svg::Box box = boxOf(place.first, place.second);
      (cell.isSlow ? slowCells : shapes).add(cellShape(box, cell.value, tipOf(place, cell)));
      if (!cell.isSlow) continue;
      const double margin = std::max(0.0, (12 - box.width) / 2);
      frames.add(svg::rect(box.widened(margin + 3), {"class", "culprit"}));
      insides.add(svg::rect(box.widened(margin), {"class", "blank"}));
    }
    shapes.add(frames).add(insides).add(slowCells).add(axes());
    if (!cells.empty()) shapes.add(legend());
    return svg::picture(kMapWidth, grid_.bottom() + 52, description, shapes);
  }

  // "node1:4321", or "rank 16 (...) and 15 more".
  std::string groupName(size_t cell) const {
    const size_t others = std::min(inCell_, job_.processes.size() - cell * inCell_) - 1;
    return nameOf(job_.processes[cell * inCell_]) + (others > 0 ? " and " + grouped(others) + " more" : "");
  }

 private:
  std::string axisLabel(size_t index) const {
    const Process& process = job_.processes[index];
    if (!byRank_) return shortened(addressOf(process), kLongestAxisLabel);
    return process.rank ? std::to_string(*process.rank) : "?";
  }

  svg::Box boxOf(size_t row, size_t column) const {
    const double step = grid_.width / static_cast<double>(count_);
    const double gap = count_ <= kMostAxisLabels ? 1 : 0;
    return {grid_.x + static_cast<double>(column) * step + gap,
            grid_.y + static_cast<double>(row) * step + gap, step - 2 * gap, step - 2 * gap};
  }

  int channelAt(double level, size_t channel) const {
    const double place = std::clamp(level, 0.0, 1.0) * static_cast<double>(palette_.size() - 1);
    const size_t below = std::min(static_cast<size_t>(place), palette_.size() - 2);
    return static_cast<int>(std::lerp(palette_[below][channel], palette_[below + 1][channel],
                                      place - static_cast<double>(below)));
  }

  std::string colourAt(double level) const {
    return formatted("#%02x%02x%02x", channelAt(level, 0), channelAt(level, 1), channelAt(level, 2));
  }

  Html cellShape(const svg::Box& box, double value, const std::string& tip) const {
    const double level = std::log(value / lowest_) / std::log(highest_ / lowest_);
    Html shape = svg::rect(box, {"fill", colourAt(level)}, tip + ": " + valueText_(value));
    if (count_ > kMostCellsWithValues) return shape;
    const bool isDark = channelAt(level, 1) < 140;
    return shape.add(svg::label(box.x + box.width / 2, box.y + box.height / 2 + 4,
                                isDark ? "middle value light" : "middle value", valueText_(value)));
  }

  Html axes() const {
    Html shapes =
        svg::label(grid_.x + grid_.width / 2, 13, "middle axis", byRank_ ? "Receiving rank" : "Receiver");
    shapes.add(svg::turnedLabel(13, grid_.y + grid_.height / 2, -90, "middle axis",
                                byRank_ ? "Sending rank" : "Sender"));
    const size_t labels = inCell_ > 1 && !turned_ ? kMostAxisLabels / 2 : kMostAxisLabels;
    const size_t step = (count_ + labels - 1) / labels;
    for (size_t i = 0; i < count_; i += step) {
      const svg::Box box = boxOf(i, i);
      const std::string text = axisLabel(i * inCell_);
      const double middle = box.x + box.width / 2;
      shapes.add(svg::label(grid_.x - 8, box.y + box.height / 2 + 4, "end", text));
      shapes.add(turned_ ? svg::turnedLabel(middle, grid_.y - 6, -45, "start", text)
                         : svg::label(middle, grid_.y - 7, "middle", text));
    }
    return shapes;
  }

  Html legend() const {
    constexpr int kSteps = 40;
    const double width = grid_.width / kSteps;
    const double y = grid_.bottom() + 14;
    Html shapes;
    for (int i = 0; i < kSteps; ++i)
      shapes.add(
          svg::rect({grid_.x + i * width, y, width + 0.5, 10}, {"fill", colourAt(i / (kSteps - 1.0))}));
    shapes.add(svg::label(grid_.x, y + 26, "start", valueText_(lowest_)));
    shapes.add(
        svg::label(grid_.x + grid_.width / 2, y + 26, "middle", valueText_(std::sqrt(lowest_ * highest_))));
    return shapes.add(svg::label(grid_.right(), y + 26, "end", valueText_(highest_)));
  }

  const Job& job_;
  const Palette& palette_;
  std::string (*valueText_)(double);
  size_t inCell_;
  size_t count_;
  bool byRank_;
  bool turned_ = false;
  svg::Box grid_{};
  double lowest_ = 0;
  double highest_ = 0;
};

}  // namespace

size_t processesInCell(const Job& job) {
  return std::max<size_t>(1, (job.processes.size() + kMostCells - 1) / kMostCells);
}

Html trafficMap(const Analysis& analysis) {
  HeatMap map(analysis.job, kTrafficPalette, bytesText);
  Cells cells;
  for (const Link& link : analysis.job.links) {
    if (link.bytes > 0) cells[map.placeOf(link)].value += static_cast<double>(link.bytes);
  }
  return map.draw("Heat map of the bytes sent from rank to rank", cells, [&](const auto& place, const Cell&) {
    return map.groupName(place.first) + " to " + map.groupName(place.second);
  });
}

Html speedMap(const Analysis& analysis) {
  const Job& job = analysis.job;
  HeatMap map(job, kSpeedPalette, speedText);
  Cells cells;
  for (uint32_t i = 0; i < job.links.size(); ++i) {
    const std::optional<double> speed = analysis.speeds[i].speed();
    if (!speed) continue;
    const Cell own{*speed, i, analysis.isSlow[i]};
    Cell& cell = cells.try_emplace(map.placeOf(job.links[i]), own).first->second;
    if (std::pair(!own.isSlow, own.value) < std::pair(!cell.isSlow, cell.value)) cell = own;
  }
  return map.draw("Heat map of the speed from rank to rank", cells, [&](const auto&, const Cell& cell) {
    const Link& link = job.links[cell.link];
    return nameOf(job.processes[link.from.process]) + " to " + nameOf(job.processes[link.to.process]);
  });
}

}  // namespace nccl_ucx::cli::report
