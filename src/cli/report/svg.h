#pragma once

#include "base/text.h"
#include "cli/report/html.h"

// The shapes of the charts. The page's style sheet has the classes.
namespace nccl_ucx::cli::report::svg {

struct Box {
  double x;
  double y;
  double width;
  double height;

  double right() const { return x + width; }
  double bottom() const { return y + height; }
  Box widened(double by) const { return {x - by, y - by, width + 2 * by, height + 2 * by}; }
};

inline Html picture(double width, double height, const std::string& description, const Html& content) {
  return element(
      "svg",
      {{"viewBox", formatted("0 0 %g %g", width, height)}, {"role", "img"}, {"aria-label", description}},
      content);
}

// A browser shows it when the pointer rests on the shape.
inline Html tip(const std::string& text) {
  return text.empty() ? Html() : element("title", {}, text);
}

inline Html rect(const Box& box, const Html::Attribute& look, const std::string& text = {}) {
  return element("rect", {{"x", box.x}, {"y", box.y}, {"width", box.width}, {"height", box.height}, look},
                 tip(text));
}

inline Html line(double x1, double y1, double x2, double y2, const char* style) {
  return element("line", {{"x1", x1}, {"y1", y1}, {"x2", x2}, {"y2", y2}, {"class", style}});
}

inline Html label(double x, double y, const char* style, const std::string& text) {
  return element("text", {{"x", x}, {"y", y}, {"class", style}}, text);
}

inline Html turnedLabel(double x, double y, int degrees, const char* style, const std::string& text) {
  return element(
      "text", {{"transform", formatted("translate(%.1f %.1f) rotate(%d)", x, y, degrees)}, {"class", style}},
      text);
}

}  // namespace nccl_ucx::cli::report::svg
