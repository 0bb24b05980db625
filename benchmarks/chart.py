"""Draws the figures of `benchmarks.compare`, read as JSON, into the file named."""

import json
import sys

import matplotlib.pyplot as plt

from benchmarks.timing import figure

OURS, OTHERS = "#2563eb", "#b6bdc9"


def draw_panel(axes, title: str, times: dict[str, float]) -> None:
    # One slow engine would flatten the other bars, so a bar stops at thrice the runner-up.
    edge = min(max(times.values()), sorted(times.values())[-2] * 3)
    lengths = [min(time, edge) for time in times.values()]
    bars = axes.barh(list(times), lengths, color=[OURS] + [OTHERS] * (len(times) - 1))
    labels = [figure(time) + (" (bar cut)" if time > edge else "") for time in times.values()]
    axes.bar_label(bars, labels, padding=4)
    axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
    axes.set(xticks=[], xlim=(0, edge * 1.3))
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.invert_yaxis()


if __name__ == "__main__":
    figures = json.load(sys.stdin)
    plt.rcParams.update({"font.size": 9, "svg.hashsalt": "stageflow"})
    page, panels = plt.subplots(len(figures), figsize=(8, 1.4 * len(figures)), layout="constrained")
    for axes, (title, times) in zip(panels, figures.items(), strict=True):
        draw_panel(axes, title, times)
    page.suptitle("Engine overhead in CPU microseconds (shorter is better)", fontsize=12)
    page.savefig(sys.argv[1], metadata={"Date": None})
